"""The verdict and its evidence, under the header."""

from __future__ import annotations

import textwrap

from rich.text import Text

from opprof.analysis.verdict.rules import Verdict
from opprof.analysis.verdict.wall_time import Part, WallTime
from opprof.formats import text
from opprof.formats.text.summaries import describe_scheduling, part_name
from opprof.tui import palette
from opprof.tui.widgets.drawing import Lines, spread

# The height depends on the width alone, so that the table under it does not jump as figures change.
_WIDTH_FOR_ONE_LINE = 170
_WIDTH_FOR_FULL_WORDS = 140
_MIN_SCREEN_HEIGHT = 20
_MIN_NAMED_SHARE = 0.005
_GLYPHS_AND_COLOURS: dict[Part, tuple[str, str]] = {
    "compute": (palette.PHASE_GLYPHS["compute"], palette.PHASE_COLOURS["compute"]),
    "infershape": (palette.PHASE_GLYPHS["infershape"], palette.PHASE_COLOURS["infershape"]),
    "alloc": (palette.PHASE_GLYPHS["alloc"], palette.PHASE_COLOURS["alloc"]),
    "wait": (palette.PHASE_GLYPHS["wait"], palette.PHASE_COLOURS["wait"]),
    "dispatch": (palette.PHASE_GLYPHS["other"], palette.FAINT),
    "unclassified": ("?", palette.FAINT),
    "between_ops": ("·", palette.WARNING),
}


class VerdictLines(Lines):
    DEFAULT_CSS = "VerdictLines { height: 0; }"
    _verdict = Verdict("no-ops", {})

    def show(self, verdict: Verdict) -> None:
        self._verdict = verdict
        width, height = self.app.size
        lines = 1 if height < _MIN_SCREEN_HEIGHT else 2 if width >= _WIDTH_FOR_ONE_LINE else 3
        self.styles.height = lines if verdict.wall_time else 0
        self.redraw()

    def draw(self, width: int, height: int) -> list[Text]:
        if (wall := self._verdict.wall_time) is None or width < 10:
            return []
        room = max(height - 1, 1)
        sentence = text.printable(self._verdict.text)
        wrapped = textwrap.wrap(sentence, width - 2, max_lines=room, placeholder=" …")
        lines = [Text(f" {line}") for line in [*wrapped, ""][:room]]
        colour = palette.FAINT if self._verdict.kind == "unknown" else palette.WARNING
        lines[0].stylize(f"bold {colour}", 1, min(sentence.find(":") + 2, len(lines[0])))
        scheduling = Text(f"  {describe_scheduling(wall, 0)} ", palette.FAINT)
        if not lines[-1].plain.strip():
            lines[-1], scheduling = Text(scheduling.plain[1:], palette.FAINT), Text()
        elif lines[-1].cell_len + scheduling.cell_len <= width:
            lines[-1], scheduling = spread(lines[-1], scheduling, width), Text()
        elif width < _WIDTH_FOR_FULL_WORDS:
            scheduling = Text(scheduling.plain.replace(" for a CPU", ""), palette.FAINT)
        return [*lines, _split(wall, scheduling, width)]


def _split(wall: WallTime, scheduling: Text, width: int) -> Text:
    """Lists the shares of the wall time, without the smallest if there is no room for all."""
    named = [part for part, share in wall.shares.items() if share >= _MIN_NAMED_SHARE]
    while (legend := _legend(wall, named)).cell_len + scheduling.cell_len > width and named:
        named.remove(min(named, key=wall.shares.__getitem__))
    return spread(legend, scheduling, width)


def _legend(wall: WallTime, named: list[Part]) -> Text:
    line = Text(" wall")
    for part in named:
        glyph, colour = _GLYPHS_AND_COLOURS[part]
        line.append(f" {glyph} ", colour)
        line.append(f"{part_name(part)} {text.percent(wall.shares[part], 0)}")
    if (rest := 1 - wall.share(*named)) >= _MIN_NAMED_SHARE:
        line.append(f"  rest {text.percent(rest, 0)}", palette.FAINT)
    return line
