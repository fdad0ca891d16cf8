VERSION = "0.1.0"  # a test keeps this equal to the one in pyproject.toml
