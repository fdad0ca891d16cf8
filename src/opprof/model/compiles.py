"""What torch.compile and JAX compiled in a process, over the whole recording."""

from __future__ import annotations

from typing import NamedTuple


class CompiledFunction(NamedTuple):
    function: str
    framework: str
    site: str | None  # the "PATH:LINE" of its definition
    compiles: int
    total_ns: int
    reasons: tuple[str, ...] = ()  # why it was compiled again: the first few that differ
    eager: str | None = None  # why the compiler gave up on it, if it did


class GraphBreak(NamedTuple):
    site: str  # "PATH:LINE"
    reason: str


class FusedKernel(NamedTuple):
    """A kernel that Inductor generated. Kernels of different graphs may have one name."""

    name: str
    ops: tuple[str, ...]
    sites: tuple[str, ...]


class Compiled(NamedTuple):
    functions: tuple[CompiledFunction, ...] = ()
    graph_breaks: tuple[GraphBreak, ...] = ()
    kernels: tuple[FusedKernel, ...] = ()
