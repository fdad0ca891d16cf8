"""Reads a process's GPU work, and gives it to the ops that launched it."""
