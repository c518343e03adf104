"""Forwards events to their visitors' shards through the inbox topic, and merges them there by time."""
