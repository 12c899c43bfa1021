"""annfeed against other loaders, and against what the machine allows. Run it with `make bench`."""
