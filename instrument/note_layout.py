"""The room for notes and compiles in the segment. The agent reads this before ctypes is loaded."""

NOTE_BYTES = 1 << 20
NOTE_SEPARATOR = "\x1f"  # between the fields of a note that has several
MAX_COMPILED_FUNCTIONS = 1024
