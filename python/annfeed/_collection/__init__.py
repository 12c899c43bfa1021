"""What a `DatasetCollection` does beside preshuffling."""
