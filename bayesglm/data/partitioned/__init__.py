"""Data that stay in the partitions of a Dask DataFrame. Dask is imported only once one is given."""
