"""Measures the models on a log: the first paper's protocol, the live one, and the drift detectors compared."""
