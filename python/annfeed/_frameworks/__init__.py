"""What torch, Accelerate, Lightning and scvi-tools need of a loader."""
