"""C++ symbols as the names that they stand for."""

from __future__ import annotations


def demangle(symbol: str) -> str:
    """Anything that is not a mangled name stays as it is."""
    if not symbol.startswith("_Z"):
        return symbol
    try:
        # libstdc++'s demangler gives up past 1,024 characters, which CUTLASS's kernels exceed.
        import cpp_demangle

        return str(cpp_demangle.demangle(symbol))
    except (ImportError, ValueError):  # it has wheels for x86-64 only
        return symbol
