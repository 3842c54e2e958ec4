"""Learning on from a fit: more data, and which data to get."""
