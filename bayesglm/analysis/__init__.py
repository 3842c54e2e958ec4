"""Questions put to a fitted model: predictions, effects, checks, comparisons and updates."""
