"""The transfer of batches to a GPU."""
