"""Reads the traces that torch.profiler writes. docs/traces.md says what becomes of each event."""
