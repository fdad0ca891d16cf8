"""The lines above the keys: a warning, and what the program last printed."""

from __future__ import annotations

import re
from collections.abc import Sequence

from rich.text import Text

from opprof.formats import text
from opprof.session.feed import Program
from opprof.tui import palette
from opprof.tui.widgets.drawing import Lines, spread

_ESCAPE_SEQUENCE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\)|.)")
_TAIL_BYTES = 2048


class Notices(Lines):
    _lines: Sequence[tuple[Text, Text]] = ()

    def show(self, warnings: Sequence[str], program: Program | None) -> None:
        lines = []
        if warnings:
            more = f"  ? shows {'all ' + str(len(warnings)) if len(warnings) > 1 else 'it'} "
            warning = Text(f" ! {text.printable(warnings[0])}", palette.WARNING)
            lines.append((warning, Text(more, palette.FAINT)))
        if program is not None and (last_line := _last_line(program)):
            lines.append((Text(f" › {last_line}", palette.FAINT), Text(" ")))
        if lines != self._lines:
            self._lines = lines
            self.set_height(len(lines))
            self.redraw()

    def draw(self, width: int, height: int) -> list[Text]:
        return [spread(left, right, width) for left, right in self._lines]


def _last_line(program: Program) -> str:
    tail, _ = program.output_since(0, _TAIL_BYTES)
    lines = _ESCAPE_SEQUENCE.sub("", tail.decode("utf-8", "replace")).strip().splitlines()
    return text.printable(lines[-1].expandtabs()) if lines else ""
