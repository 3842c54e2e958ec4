"""Checks of a fit: against its own data, and against other priors."""
