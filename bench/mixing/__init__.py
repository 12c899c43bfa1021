"""The study of how well batches are mixed."""
