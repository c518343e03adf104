"""Transition counts, and the Markov predictors that read them.

The first-order, CTW and PST predictors are those that Kiseleva, Lam, Pechenizkiy and Calders compare in "Predicting
Current User Intent with Contextual Markov Models", which this package calls "the paper".
"""
