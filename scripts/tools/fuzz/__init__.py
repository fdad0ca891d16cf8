"""The program behind scripts/fuzz."""
