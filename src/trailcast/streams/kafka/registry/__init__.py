"""Reads records whose schemas are in a Confluent-compatible registry. Its libraries load only if one is set."""
