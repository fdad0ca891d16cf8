"""A package for each row of frameworks.py, with the functions of `interface.Adapter`."""
