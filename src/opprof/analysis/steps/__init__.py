"""Statistics over a program's steps."""
