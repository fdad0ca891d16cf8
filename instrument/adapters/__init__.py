"""One adapter for each framework. Each is a module with the functions of `interface.Adapter`."""

# The module that the program imports, and the adapter to load when it has.
ADAPTERS = {name: name for name in ("torch", "paddle", "cupy", "onnxruntime", "numpy")}
