"""The parts of attaching that depend on the processor."""
