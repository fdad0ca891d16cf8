"""The agent: everything that runs inside the profiled process.

loader.py loads it apart from the program's modules. It uses relative imports, and of the standard
library only what the program has imported: `os` and the built-in modules at the start, and what
every framework needs, such as `ctypes` and `re`, in the adapters.
"""
