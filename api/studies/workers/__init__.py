"""Each run in a process of its own, under limits, here or on a Dask cluster."""
