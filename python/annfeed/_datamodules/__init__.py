"""What the data modules for Lightning and scvi-tools build on top of a loader."""
