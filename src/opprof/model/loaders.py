"""How long threads waited for their data loaders."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple


class Loader(NamedTuple):
    """A loop over a data loader."""

    thread: int  # an index into Process.threads
    site: str | None = None  # "PATH:LINE" of the user's line that asks for the batches
    workers: int | None = None  # a trace tells only whether there are none
    is_persistent: bool = False  # whether its workers stay from one epoch to the next


class LoaderWait(NamedTuple):
    """All the time in a loader: starting an epoch, fetching batches, and ending it."""

    batches: int = 0
    wait_ns: int = 0
    epochs: int = 0
    # The part of the wait that went on starting an epoch, on its first batch and on ending it.
    turnover_ns: int = 0

    def plus(self, other: LoaderWait, sign: int = 1) -> LoaderWait:
        return LoaderWait(*(max(a + sign * b, 0) for a, b in zip(self, other, strict=True)))


Loaders = Mapping[Loader, LoaderWait]


def summed_waits(parts: Iterable[tuple[Loader, LoaderWait]]) -> Loaders:
    sums: dict[Loader, LoaderWait] = {}
    for loader, wait in parts:
        sums[loader] = sums.get(loader, LoaderWait()).plus(wait)
    return sums


def waits_since(now: Loaders, earlier: Loaders) -> Loaders:
    later = {key: wait.plus(earlier.get(key, LoaderWait()), -1) for key, wait in now.items()}
    return {key: wait for key, wait in later.items() if wait.wait_ns}


def input_wait_ns(loaders: Loaders, thread: int | None) -> int:
    """Returns how long the thread waited in all its loaders."""
    return sum(wait.wait_ns for loader, wait in loaders.items() if loader.thread == thread)
