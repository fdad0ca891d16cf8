"""Advice: what to change in a program, from costs that were measured. See docs/advice.md."""
