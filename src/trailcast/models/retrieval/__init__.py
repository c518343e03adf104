"""Chooses the few candidates that a prediction will rank."""
