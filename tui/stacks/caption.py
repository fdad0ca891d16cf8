"""The lines under the flame graph, which describe the selected box."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from rich.text import Text

from opprof.analysis.stacks.flame import Box, BoxKind
from opprof.formats import text
from opprof.model.stacks import ActivityKind
from opprof.tui import palette
from opprof.tui.widgets.drawing import Lines, ruled, spread

_MAX_SOURCE_LINES = 4
_HINT_SHARE = 0.15  # with more unknown time than this, fewer frames are suggested
_KINDS: Sequence[tuple[ActivityKind, str, str]] = (
    ("op", "in ops", palette.ACCENT),
    ("between", "between ops", palette.BETWEEN_OPS),
    ("unknown", "not known", palette.FAINT),
)
_MEANINGS: dict[BoxKind, str] = {
    "between": "Python, or a call that is no op, such as a sleep or a read.",
    "unknown": "Samples cannot tell if an op was under way.",
}


class Caption(Lines):
    _shown: tuple[Box, Box, str] | None = None
    _has_more_frames = False

    def show(self, box: Box, root: Box, sampling: str, *, has_more_frames: bool) -> None:
        self._shown = (box, root, sampling) if root.time_ns else None
        self._has_more_frames = has_more_frames
        self.redraw()

    def draw(self, width: int, height: int) -> list[Text]:
        if self._shown is None:
            return []
        box, root, sampling = self._shown
        share = f"  {text.estimate(box.time_ns / root.time_ns)}  ≈{text.duration(box.time_ns)}"
        room = max(width - len(share) - len(sampling) - 8, 8)
        title = Text.assemble(
            (
                f"◆ {text.fit(text.printable(box.name.text), room).rstrip()}",
                f"bold {palette.ACCENT}",
            ),
            (share, "bold"),
            (f"  {sampling}", palette.FAINT),
        )
        split = _split(box)
        if self._has_more_frames and box.kinds_ns.get("unknown", 0) > _HINT_SHARE * box.time_ns:
            split.append("   try fewer frames (f)", palette.FAINT)
        lines = (split, _location(box, width))
        return [ruled(title, width), *(spread(Text(" ") + each, Text(), width) for each in lines)]


def _split(box: Box) -> Text:
    if box.name.kind in _MEANINGS:
        return Text(_MEANINGS[box.name.kind], palette.FAINT)
    if box.name.kind in ("op", "phase"):
        return Text(_phases(box))
    parts = (
        Text.assemble((f"{words} ", colour), text.estimate(ns / box.time_ns))
        for kind, words, colour in _KINDS
        if (ns := box.kinds_ns.get(kind))
    )
    return Text("   ").join(parts)


def _phases(box: Box) -> str:
    phases = (
        f"{each.name.text} {text.estimate(each.time_ns / box.time_ns)}"
        for each in box.children.values()
    )
    return "   ".join(phases) or "The Ops tab has the exact time."


def _location(box: Box, width: int) -> Text:
    """Lists a frame's hottest lines, or names the frame that a leaf is under."""
    if box.name.kind != "frame":
        above = next((name for name in reversed(box.path) if name.kind == "frame"), None)
        return Text(f"under {text.printable(above.text)}" if above else "", palette.FAINT)
    if not box.name.origin:
        return Text("The stack is too deep, or there are too many stacks.", palette.FAINT)
    line = Text()
    for number, ns in Counter(box.lines_ns).most_common(_MAX_SOURCE_LINES):
        line.append(f"line {number} ").append(
            f"{text.estimate(ns / box.time_ns)}   ", palette.FAINT
        )
    path = text.fit(text.printable(box.name.origin), max(width - line.cell_len - 2, 1))
    return line.append(path.rstrip(), palette.FAINT)
