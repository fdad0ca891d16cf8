"""How much memory each process holds, and whether that keeps growing."""
