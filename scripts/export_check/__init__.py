"""Reads exports back with the viewers' own engines. scripts/check_exports runs it."""
