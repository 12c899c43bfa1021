"""What the data modules for scvi-tools add to the one for Lightning."""
