"""obs and var, between pandas and the C library's tables."""
