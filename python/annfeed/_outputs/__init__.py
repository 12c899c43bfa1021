"""Batches as the arrays of NumPy, SciPy, torch and JAX."""
