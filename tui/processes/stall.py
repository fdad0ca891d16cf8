"""What the Processes tab says about calls that last, and about a process in which no op ends."""

from __future__ import annotations

from rich.text import Text

from opprof.formats.report.hangs import open_call_cells, stack_lines
from opprof.formats.report.table import aligned
from opprof.tui import palette
from opprof.tui.view import View

_MAX_CALLS = 6


def stall_text(view: View, selected: str | None) -> Text:
    """Lists the open calls, and then the stacks of the selected process or of the stuck ones."""
    profile = view.every_process
    lines = []
    if cells := open_call_cells(profile.open_calls)[: 1 + _MAX_CALLS]:
        titles, *rows = aligned(cells, (0, len(cells[0]) - 1))
        lines = [Text(titles, "bold"), *map(Text, rows)]
    if selected is not None:
        shown = [each for each in profile.processes if each.id == selected]
    else:
        shown = list(profile.hang.processes) if profile.hang else []
    lines += (
        Text(line, palette.FAINT if line.startswith(" ") else "") for line in stack_lines(shown)
    )
    joined = Text("\n").join(lines)
    joined.no_wrap, joined.overflow = True, "ellipsis"
    return joined
