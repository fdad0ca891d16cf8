"""A diff as text or as JSON."""
