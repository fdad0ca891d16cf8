"""Demangles C++ symbols."""

from __future__ import annotations


def demangle(symbol: str) -> str:
    """Returns the C++ name of a mangled symbol, and any other text unchanged."""
    if not symbol.startswith("_Z"):
        return symbol
    # libstdc++'s demangler gives up past 1,024 characters, which CUTLASS's kernels exceed.
    import pydemumble

    return str(pydemumble.demangle(symbol)) or symbol
