"""What is derived from the records in `model`."""
