"""Plots of a fit. Each takes `ax=` or `fig=`, returns the Figure and never shows it."""
