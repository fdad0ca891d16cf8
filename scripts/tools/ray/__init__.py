"""Checks that the workers of a local Ray cluster are recorded."""
