"""Starts the profiled program, and stands between it and the terminal where needed."""
