"""What the adapters for Lightning, scvi-tools and transformers build on top of a loader."""
