"""A hundred million rows, and thousands of files."""
