"""The rate of loading, against peers and ceilings."""
