"""A formula and a table as the rows of a regression, in memory or on Dask."""
