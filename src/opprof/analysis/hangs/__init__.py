"""Finds out whether a job is stuck, where, and for whom it waits. docs/hangs.md has the rules."""
