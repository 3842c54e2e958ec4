"""Expectation propagation for coefficients that are Normal given their hyperparameters."""
