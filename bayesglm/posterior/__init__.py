"""What a fitting route returns: moments, quantiles, draws and linear combinations."""
