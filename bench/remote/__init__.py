"""Loading from an object store."""
