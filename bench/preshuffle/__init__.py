"""The preshuffler's rate and memory."""
