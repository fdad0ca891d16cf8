"""Sampled stacks, merged into one tree with ops and phases as its leaves."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from opprof.analysis.stacks.placement import placed
from opprof.model.stacks import ROOT, Activity, ActivityKind, Frame, SampleKey, Stacks

FrameFilter = Literal["libraries", "none", "all"]
BoxKind = Literal["all", "process", "thread", "frame", "op", "phase", "between", "unknown"]


class BoxName(NamedTuple):
    kind: BoxKind
    text: str
    origin: str = ""  # a frame's file, or an op's framework


class Detail(NamedTuple):
    idle_threads: bool = False
    by_line: bool = False
    # Which frames to keep above a line that runs ops. Short ops cannot be placed under those.
    frames: FrameFilter = "libraries"


@dataclass(eq=False, slots=True)
class Box:
    name: BoxName
    parent: Box | None = None
    time_ns: int = 0
    children: dict[BoxName, Box] = field(default_factory=dict)  # the widest first
    kinds_ns: dict[ActivityKind, int] = field(default_factory=dict)  # of all boxes below
    lines_ns: dict[int, int] = field(default_factory=dict)  # a frame's time, by line number

    @property
    def path(self) -> tuple[BoxName, ...]:
        """The names from the root's child down to this box."""
        names, box = [], self
        while box.parent is not None:
            names.append(box.name)
            box = box.parent
        return tuple(reversed(names))

    def nearest(self, path: Sequence[BoxName]) -> Box:
        box = self
        for name in path:
            if name not in box.children:
                break
            box = box.children[name]
        return box

    def walk(self) -> Iterator[Box]:
        waiting = [self]
        while waiting:
            yield (box := waiting.pop())
            waiting += reversed(box.children.values())

    def child(self, name: BoxName) -> Box:
        if name not in self.children:
            self.children[name] = Box(name, self)
        return self.children[name]

    def add(self, kind: ActivityKind, time_ns: int) -> None:
        self.time_ns += time_ns
        self.kinds_ns[kind] = self.kinds_ns.get(kind, 0) + time_ns


def leaves_of(activity: Activity) -> list[BoxName]:
    if activity.kind == "between":
        return [BoxName("between", "between ops")]
    if activity.kind != "op":
        return [BoxName("unknown", "op or not")]
    phase = [BoxName("phase", activity.phase)] if activity.phase else []
    return [BoxName("op", *(activity.op or ("some op", ""))), *phase]


def times_of(stacks: Stacks, detail: Detail) -> dict[SampleKey, int]:
    times_ns = stacks.times_ns
    if detail.frames != "all":
        times_ns = placed(stacks, keep_libraries=detail.frames == "libraries")
    return {key: ns for key, ns in times_ns.items() if detail.idle_threads or not key.is_idle}


def flame(processes: Mapping[str, Stacks], detail: Detail) -> Box:
    """Builds the tree from each named process's stacks. Several processes each get a box."""
    root = Box(BoxName("all", "all"))
    for name, stacks in processes.items():
        if times_ns := times_of(stacks, detail):
            top = root.child(BoxName("process", name)) if len(processes) > 1 else root
            _add_stacks(top, stacks, times_ns, detail)
    for box in reversed(list(root.walk())):
        in_order = sorted(box.children.values(), key=lambda each: (-each.time_ns, each.name))
        box.children = {each.name: each for each in in_order}
        for each in in_order:
            for kind, ns in each.kinds_ns.items():
                box.add(kind, ns)
    return root


def _add_stacks(
    top: Box, stacks: Stacks, times_ns: Mapping[SampleKey, int], detail: Detail
) -> None:
    boxes: dict[tuple[int, int], Box] = {}  # by thread and stack, each after its parent
    below_ns: Counter[tuple[int, int]] = Counter()
    for (thread, stack, activity, _), ns in times_ns.items():
        below_ns[thread, stack] += ns
        if (thread, ROOT) not in boxes:
            boxes[thread, ROOT] = top.child(BoxName("thread", stacks.threads[thread].label))
        new = []
        while (thread, stack) not in boxes:
            new.append(stack)
            stack = stacks.nodes[stack].parent
        box = boxes[thread, stack]
        for each in reversed(new):
            frame = stacks.frames[stacks.nodes[each].frame]
            box = boxes[thread, each] = box.child(_name_of(frame, detail))
        for name in leaves_of(activity):
            box = box.child(name)
        box.add("unknown" if activity.kind == "mixed" else activity.kind, ns)
    for (thread, stack), box in reversed(boxes.items()):
        if stack != ROOT:
            parent, index = stacks.nodes[stack]
            ns, line = below_ns[thread, stack], stacks.frames[index].line
            box.lines_ns[line] = box.lines_ns.get(line, 0) + ns
            below_ns[thread, parent] += ns


def _name_of(frame: Frame, detail: Detail) -> BoxName:
    return BoxName("frame", frame.label(with_line=detail.by_line), frame.path)
