"""What torch and Accelerate need of a loader."""
