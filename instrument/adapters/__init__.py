"""One adapter for each framework. Each is a module with the functions of `interface.Adapter`."""

# Each is named after the module whose import loads it. layout.Framework has the same names, but
# takes too long to import.
ADAPTERS = ("torch", "paddle", "cupy", "onnxruntime", "numpy")
