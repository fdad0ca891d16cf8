"""The soak test of attaching."""
