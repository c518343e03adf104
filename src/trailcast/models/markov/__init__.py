"""Transition counts, and the first paper's Markov predictors that read them."""
