"""The work of scripts/check numpy."""
