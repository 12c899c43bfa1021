"""The inputs that are measured on."""
