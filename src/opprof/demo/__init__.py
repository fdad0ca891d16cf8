"""A small text matcher on a small framework: the example of marking your own ops."""
