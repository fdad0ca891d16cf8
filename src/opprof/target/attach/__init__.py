"""Attaching to a running process. docs/attaching.md explains the method and its safeguards."""
