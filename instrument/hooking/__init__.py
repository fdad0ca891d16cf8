"""Finds and redirects the function pointers of loaded libraries."""
