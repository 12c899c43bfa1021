"""One pass over the data, and the position in it."""
