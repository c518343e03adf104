"""Contexts: ways to put a session in a category that has a Markov model of its own.

They follow Kiseleva, Lam, Pechenizkiy and Calders, "Predicting Current User Intent with Contextual Markov Models".
Sections, equations and definitions that this package cites are that paper's.
"""
