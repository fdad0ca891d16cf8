"""Samples Python stacks with py-spy, and matches them with the ops."""
