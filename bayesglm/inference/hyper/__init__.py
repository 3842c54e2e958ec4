"""Hyperparameters: an outer layer around fits that are conditional on them."""
