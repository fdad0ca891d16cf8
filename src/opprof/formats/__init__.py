"""Profiles as files and as text."""
