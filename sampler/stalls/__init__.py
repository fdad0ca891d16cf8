"""Looks at processes from outside while none of their ops ends."""
