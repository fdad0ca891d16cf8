"""Values of options, spelled out so that `--help` need not import what they stand for."""

from __future__ import annotations

from collections.abc import Iterable

from opprof.errors import OpprofError

FRAMEWORKS = ("torch", "paddle", "cupy", "onnxruntime", "numpy")
DEFAULT_RATE_HZ, HIGHEST_RATE_HZ = 100, 1000


def chosen_frameworks(names: str | Iterable[str]) -> tuple[str, ...]:
    """Marks are always recorded, so "user" or "none" alone switches every adapter off."""
    listed = [name.strip() for name in (names.split(",") if isinstance(names, str) else names)]
    if unknown := [name for name in listed if name not in (*FRAMEWORKS, "user", "none")]:
        raise OpprofError(
            f"{unknown[0]!r} is no framework that opprof knows. "
            f"Choose from {', '.join(FRAMEWORKS)}, or none for marks alone"
        )
    return tuple(name for name in FRAMEWORKS if name in listed)
