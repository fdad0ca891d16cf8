"""The program behind scripts/check_opinfo."""
