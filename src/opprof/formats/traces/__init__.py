"""Reads profilers' Chrome traces. What is particular to each profiler is in tools/."""
