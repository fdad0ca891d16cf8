"""What a tool's reader does: it translates the tool's events, and knows which ops have rows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from opprof.formats.traces import fields
from opprof.formats.traces.events import Event, Events, Identifier
from opprof.formats.traces.nodes import OpKinds
from opprof.model.process import Process
from opprof.model.warnings import CodedWarning

Handlers = dict[str, Callable[[Event], None]]
Metadata = Mapping[str, Any]


def ignore(event: Event) -> None:
    """Handles an event whose time is in other events, or is the profiler's own."""


class Reader(ABC):
    framework: ClassVar[str]
    # These complete the warnings about a file that is cut off, and about missing GPU work.
    lost_by_a_cut: ClassVar[str] = ""
    gpu_remedy: ClassVar[str] = ""
    # Whether waits and launches are to be worked out from the calls into the GPU's runtime.
    has_raw_calls: ClassVar[bool] = True

    def __init__(self, events: Events) -> None:
        self.events = events

    @staticmethod
    @abstractmethod
    def recognises(event: Event, metadata: Metadata) -> bool:
        """Returns whether only this tool writes such an event. It may raise one of BAD_VALUE."""

    def by_category(self) -> Handlers:
        """Returns the handlers of events with a duration."""
        return {}

    def by_type(self) -> Handlers:
        """Returns the handlers of all other events, by their "ph"."""
        return common_handlers(self.events)

    def add_unlisted(self, event: Event) -> None:
        self.events.skip(event)

    def add_all(self, events: Iterable[Any]) -> None:
        by_category, by_type, add_unlisted = self.by_category(), self.by_type(), self.add_unlisted
        for event in events:
            try:
                kind = event.get("ph")
                if kind == "X":
                    by_category.get(event.get("cat"), add_unlisted)(event)
                elif add := by_type.get(kind):
                    add(event)
            except fields.BAD_VALUE:
                self.events.unreadable += 1

    def end(self, *, nested: bool) -> bool:
        """Runs after the last event. Returns whether the profile is a nested one."""
        return nested

    def pids(self) -> list[Identifier]:
        """The busiest process comes first, and gets the events that name no process."""
        spans = self.events.spans
        return sorted(spans, key=lambda pid: -sum(map(len, spans[pid].values()))) or [0]

    def threads_of(self, pid: Identifier) -> list[Identifier]:
        return sorted(self.events.spans.get(pid, {}), key=lambda tid: (tid != pid, str(tid)))

    def choose_rows(
        self,
        ops: NDArray[np.void],
        kinds: OpKinds,
        records_graph: NDArray[np.bool_],
        *,
        nested: bool,
    ) -> NDArray[np.bool_]:
        """Returns which of a thread's ops have rows. They are in nesting order, and may change."""
        return np.ones(len(ops), np.bool_)

    def finish(self, process: Process, metadata: Metadata) -> Process:
        """Adds what the file says about a process besides its spans."""
        return process


def common_handlers(events: Events) -> Handlers:
    return {
        "M": events.add_name,
        "C": events.counters.add_sample,
        **dict.fromkeys("iI", events.counters.add_instant),
        **dict.fromkeys("Bb", events.skip),  # the start of a span whose end comes later
    }


def with_unseen_gpu(process: Process, events: Events, warning: CodedWarning) -> Process:
    """Marks a process whose ops only launch work that the file lacks, so that none is judged."""
    if warning not in events.notes:
        events.notes.append(warning)
    return replace(process, gpu_unobserved=((process.start_ns, process.end_ns),))
