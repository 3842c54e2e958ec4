"""From the user's frames and formulas to designs, in memory or in Dask partitions."""
