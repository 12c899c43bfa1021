"""Serves the C library's requests for data at a URL, or in a store of Zarr's."""
