"""Batches that are ready for a model, and the time to fit one."""
