"""Readers for the parts of a process's shared memory."""
