"""What to change in a program, from costs that were measured. See docs/reference/advice.md."""
