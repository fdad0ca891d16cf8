"""Tells the steady state of a run from its start-up and its tail."""
