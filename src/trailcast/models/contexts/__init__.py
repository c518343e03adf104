"""The contexts of the first paper: ways to put a session in a category that has a Markov model of its own."""
