"""Every use of another package's private names, in a module for each package.

Any release of theirs may break these. tests/python/compatibility/test_private_apis.py tries each.
"""
