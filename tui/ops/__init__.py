"""The Ops tab."""
