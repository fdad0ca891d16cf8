"""Reads py-spy's Chrome trace, which holds each change of a thread's stack."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from opprof.errors import OpprofError
from opprof.model.stacks import ROOT, Frame, Node

MAX_NODES = 40_000
_MAX_REFUSED, _RECURRING = 2000, 4
OUTER_FRAMES, INNER_FRAMES = 40, 80  # of a stack that is deeper than both together
LEFT_OUT = Frame("(frames left out)", "", 0)
MAX_TEXT_LENGTH = 1024
_THREAD = re.compile(r"thread \((?:(\d+)|\w+)\)(?:: (.*))?", re.DOTALL)


def shortened(frames: list[Frame]) -> list[Frame]:
    if len(frames) <= OUTER_FRAMES + INNER_FRAMES:
        return frames
    return [*frames[:OUTER_FRAMES], LEFT_OUT, *frames[-INNER_FRAMES:]]


class StackTree:
    """Gives each stack a number. One thread adds stacks, and any thread may read them."""

    def __init__(self) -> None:
        self.frames: list[Frame] = [LEFT_OUT]
        self.nodes: list[Node] = []
        self.is_full = False
        self._frames = {LEFT_OUT: 0}
        self._nodes: dict[tuple[int, int], int] = {}
        self._refused: Counter[tuple[int, Frame]] = Counter()

    def number(self, frames: list[Frame]) -> int:
        stack = ROOT
        for frame in shortened(frames):
            if (known := self._nodes.get((stack, self._frames.get(frame, -1)))) is not None:
                stack = known
            elif self._has_room_for(stack, frame):
                stack = self._child(stack, frame)
            else:
                self.is_full = True
                is_cut = stack != ROOT and not self.nodes[stack].frame
                return stack if is_cut else self._child(stack, LEFT_OUT)
        return stack

    def _has_room_for(self, parent: int, frame: Frame) -> bool:
        """Reserves half of the nodes for recurring stacks, or start-up code could take them all."""
        if not MAX_NODES // 2 <= len(self.nodes) < MAX_NODES:
            return len(self.nodes) < MAX_NODES
        if len(self._refused) >= _MAX_REFUSED:
            self._refused.clear()
        self._refused[parent, frame] += 1
        return self._refused[parent, frame] >= _RECURRING

    def _child(self, parent: int, frame: Frame) -> int:
        if frame not in self._frames:
            self._frames[frame] = len(self.frames)
            self.frames.append(frame)
        node = Node(parent, self._frames[frame])
        if node not in self._nodes:
            self._nodes[node] = len(self.nodes)
            self.nodes.append(node)
        return self._nodes[node]


class PythonThread(NamedTuple):
    pthread: int
    tid: int | None  # in the process's own namespace; Python 3.10 does not tell it
    name: str


class Change(NamedTuple):
    time_ns: int
    stack: int


@dataclass
class Trace:
    """The stack changes of one py-spy run. Times count from the start of that run."""

    length_ns: int = 0
    changes: dict[PythonThread, list[Change]] = field(default_factory=dict)


def read_trace(content: bytes, tree: StackTree) -> Trace:
    reader = _Reader(tree)
    try:
        # The hook keeps no event in memory, and lets the thread that drains the rings run.
        json.loads(content.decode("utf-8", "replace"), object_hook=reader.take)
    except (ValueError, LookupError, TypeError) as error:
        raise OpprofError(
            "py-spy's output cannot be read. Check that TMPDIR has room, or install py-spy 0.4."
        ) from error
    return reader.trace


class _Reader:
    def __init__(self, tree: StackTree) -> None:
        self.trace = Trace()
        self._tree = tree
        self._open: dict[int, list[Frame]] = {}  # by pthread; the first stands for the thread
        self._changing: tuple[int, int] | None = None  # the pthread, and the time

    def take(self, event: Mapping[str, Any]) -> object:
        if "ph" not in event:
            return event
        pthread, time_ns = int(event["tid"]), int(event["ts"]) * 1000
        if self._changing != (pthread, time_ns):
            self._note_change()
            self._changing = pthread, time_ns
        self.trace.length_ns = max(self.trace.length_ns, time_ns)
        frames = self._open.setdefault(pthread, [])
        if event["ph"] == "B":
            path, line = event["args"]["filename"], min(int(event["args"]["line"] or 0), 2**31 - 1)
            frames.append(Frame(event["name"][:MAX_TEXT_LENGTH], path[:MAX_TEXT_LENGTH], line))
        else:
            frames.pop()
        return None

    def _note_change(self) -> None:
        if self._changing is None:
            return
        pthread, time_ns = self._changing
        if (frames := self._open[pthread]) and (named := _THREAD.fullmatch(frames[0].function)):
            thread = PythonThread(pthread, int(named[1]) if named[1] else None, named[2] or "")
            change = Change(time_ns, self._tree.number(frames[1:]))
            self.trace.changes.setdefault(thread, []).append(change)
