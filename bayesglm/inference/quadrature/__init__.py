"""Integrate each level's effects by quadrature, whichever predictors they enter."""
