"""The slow imports, made once in the process that every measuring process is forked from."""

import gc
import importlib

# annbatch would import dask and xarray on the clock.
for package in "torch", "annfeed.loader", "annbatch", "zarrs", "dask.array", "xarray":
    importlib.import_module(package)

# Otherwise the collector would touch, and so copy, the inherited heap in every fork.
gc.freeze()
