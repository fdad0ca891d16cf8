"""Attaching to a running process. docs/reference/attaching.md explains the safeguards."""
