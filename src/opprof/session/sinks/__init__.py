"""Outputs that a session keeps up to date."""
