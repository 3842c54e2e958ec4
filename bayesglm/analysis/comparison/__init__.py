"""Leave-one-out prediction, and the comparison and averaging of models."""
