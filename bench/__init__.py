"""annfeed against annbatch, and against what the machine allows. Run it with `make bench`."""
