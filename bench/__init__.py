"""annfeed against its peers, and against what the machine allows. Run it with `make bench`."""
