"""Predicts each visitor's next click, and notices when their interests change."""
