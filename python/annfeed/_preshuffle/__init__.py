"""Writing collections: a shuffle's arguments, inputs and output, here or on Dask."""
