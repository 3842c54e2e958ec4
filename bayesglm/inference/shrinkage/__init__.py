"""Routes for priors in which each coefficient has a hyperparameter of its own."""
