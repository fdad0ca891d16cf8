"""Starts a command with the agent in it."""
