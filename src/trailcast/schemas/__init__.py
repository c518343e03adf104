"""Records in and out, input formats and settings."""
