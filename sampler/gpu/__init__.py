"""Reads a process's GPU work, and attributes it to the ops that launched it."""
