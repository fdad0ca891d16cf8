"""The work of scripts/check_numpy."""
