"""What a loader is given: files, objects and matrices, and the join of them."""
