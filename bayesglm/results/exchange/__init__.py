"""Results in forms that other programs can read."""
