"""Predicts whether a session ends here, and whether it will reach each goal."""
