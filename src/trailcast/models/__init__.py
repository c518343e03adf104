"""Predictors, contexts, interests and drift: arrays in, arrays out, with no I/O and no clock."""
