"""Nesting and look-up for spans of time."""
