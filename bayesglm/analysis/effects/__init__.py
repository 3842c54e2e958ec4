"""What a fit says in the response's own units: slopes, contrasts, statements and R-squared."""
