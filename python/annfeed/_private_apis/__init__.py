"""Every use of other packages' private names. test_private_apis.py shows which a release broke."""
