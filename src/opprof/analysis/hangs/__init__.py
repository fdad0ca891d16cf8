"""Finds whether a job is stuck, where, and for whom it waits. See docs/reference/verdict.md."""
