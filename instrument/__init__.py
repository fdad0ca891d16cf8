"""The agent: everything that runs inside the profiled process.

It is loaded by path under a private name, so it uses relative imports and the standard library
only. What loads at interpreter start-up imports nothing that Python has not loaded already, or a
standard module would take the place of a user's module of the same name.
"""
