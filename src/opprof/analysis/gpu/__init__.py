"""GPU time by op, kernel and collective, and why a GPU was idle."""
