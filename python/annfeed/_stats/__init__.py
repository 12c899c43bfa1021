"""Statistics of genes and cells."""
