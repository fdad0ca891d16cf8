"""The program behind scripts/check opinfo."""
