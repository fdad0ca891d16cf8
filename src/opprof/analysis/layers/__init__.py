"""A model's layers as a tree."""
