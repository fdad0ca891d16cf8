"""Profiles in the formats of other viewers."""
