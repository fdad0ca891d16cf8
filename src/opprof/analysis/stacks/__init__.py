"""Joins sampled stacks with ops."""
