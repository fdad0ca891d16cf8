"""Observes profiled processes from outside, and turns what it sees into a Profile."""
