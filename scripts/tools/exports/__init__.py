"""Reads exports back with the viewers' own engines. scripts/check exports runs it."""
