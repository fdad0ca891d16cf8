"""Reads the calls that have begun and not ended."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from opprof.instrument import layout
from opprof.instrument.collective_layout import MAX_COLLECTIVES, UNKNOWN_COUNT
from opprof.instrument.frameworks import MARKS
from opprof.model.stalls import BegunCall, CallKind
from opprof.model.totals import MAX_TIME_NS
from opprof.sampler.segment.mapping import Segment

_TICK_RANGE = 1 << 32
_ON_GPU = ("nccl:", "xccl:")


class OpenCallReader:
    def __init__(self, segment: Segment, site_text: Callable[[int], str | None]) -> None:
        self._segment = segment
        self._table = segment.part("collectives")
        self._site_text = site_text

    @property
    def collectives_made(self) -> int | None:
        """The number of the process's newest collective, or None if earlier ones were missed."""
        return self._number(int(self._table["count"]))

    def calls(self, now_ns: int) -> tuple[BegunCall, ...]:
        """Returns the open ops, outermost first, and then the open collectives."""
        entries = self._table["entries"].copy()
        running = self._collectives(entries[(entries["start_ns"] > 0) & (entries["end_ns"] == 0)])
        return (*self._ops(now_ns), *running, *self._queued())

    def launched(self) -> tuple[BegunCall, ...]:
        """Returns the newest collectives that were handed to a GPU."""
        entries = self._table["entries"].copy()
        ended = self._collectives(entries[entries["end_ns"] > 0], "launched")
        return tuple(each for each in ended if each.name.startswith(_ON_GPU))

    def waiting_for_gpu(self) -> set[int]:
        """Returns the ids of the threads that are in a call that waits for the GPU."""
        tids = self._segment.threads()["tid"]
        return set(tids[self._segment.part("waits_for_gpu")[: len(tids)] != 0].tolist())

    def _ops(self, now_ns: int) -> Iterator[BegunCall]:
        tids = self._tids()
        stacks = self._segment.part("open_ops")[: len(tids)].copy()
        places = np.nonzero(stacks)
        names = self._segment.names()
        for thread, word in zip(places[0].tolist(), stacks[places].tolist(), strict=True):
            name, site, tick = word & 0xFFFF, word >> 16 & 0xFFFF, word >> 32
            if 0 < name < len(names):
                kind: CallKind = "mark" if names[name].framework == MARKS else "op"
                if names[name].kind == "pause":
                    kind = "compile"
                start_ns = _start_ns(tick, now_ns)
                yield BegunCall(
                    names[name].text, kind, tids[thread], start_ns, self._site_text(site)
                )

    def _queued(self) -> list[BegunCall]:
        """Returns the calls that wait their turn. With none running, a queued call has failed."""
        start, end = int(self._table["queue_start"]), int(self._table["queue_end"])
        if not self._table["running"] or not 0 < end - start <= MAX_COLLECTIVES:
            return []
        places = [number % MAX_COLLECTIVES for number in range(start, end)]
        return self._collectives(self._table["queue"][places])

    def _collectives(self, entries: Any, kind: CallKind = "collective") -> list[BegunCall]:  # noqa: ANN401
        tids, names = self._tids(), self._segment.names()
        rows = entries[["start_ns", "number", "name", "site", "thread"]].tolist()
        return [
            BegunCall(
                names[name].text,
                kind,
                tids[thread],
                start_ns,
                self._site_text(site),
                self._number(count) if count else None,
            )
            for start_ns, count, name, site, thread in sorted(rows)
            if name < len(names) and thread < len(tids) and start_ns < MAX_TIME_NS
        ]

    def _number(self, count: int) -> int | None:
        number = int(self._table["earlier"]) + count
        return number if number < UNKNOWN_COUNT else None

    def _tids(self) -> list[int | None]:
        return [tid if 0 < tid < 2**31 else None for tid in self._segment.threads()["tid"].tolist()]


def _start_ns(tick: int, now_ns: int) -> int:
    """Restores a time from its low bits. An op may have begun just after `now_ns`."""
    now_tick = now_ns >> layout.OPEN_OP_TICK_BITS
    age = (now_tick - tick + _TICK_RANGE // 2) % _TICK_RANGE - _TICK_RANGE // 2
    return min((now_tick - age) << layout.OPEN_OP_TICK_BITS, now_ns)
