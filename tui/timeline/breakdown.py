"""One lane broken down by name, in the room that the lanes leave."""

from __future__ import annotations

import numpy as np
from rich.text import Text

from opprof.analysis.spans.index import Times
from opprof.formats import text
from opprof.tui import palette
from opprof.tui.timeline.cells import Cells
from opprof.tui.timeline.event_lanes import EventLane, without_prefix
from opprof.tui.widgets.drawing import ruled

_SHARE_WIDTH = 5
_MAX_NAMES = 12


def breakdown(
    lane: EventLane, edges_ns: Times, names_width: int, width: int, room: int
) -> list[Text]:
    """Draws a line for each of the names that take most of the view, with its share."""
    edges_ns = edges_ns - lane.process.wall_offset_ns
    start_ns, end_ns = int(edges_ns[0]), int(edges_ns[-1])
    counts, times_ns = lane.tally.between(start_ns, end_ns)
    observed_ns = end_ns - start_ns - lane.unobserved.covered_between(start_ns, end_ns)
    # A long event can reach into an interval from which the short ones are missing.
    whole_ns = max(observed_ns, lane.track.covered_between(start_ns, end_ns), 1)
    lengths_ns = np.maximum(np.diff(edges_ns), 1)
    lines = []
    for index in np.lexsort((-counts, -times_ns))[: min(room - 1, _MAX_NAMES)].tolist():
        if not counts[index]:
            break
        number = int(lane.tally.categories[index])
        name = text.fit(without_prefix(lane.name(number)), max(names_width - _SHARE_WIDTH - 2, 1))
        share = text.percent(times_ns[index] / whole_ns, 0).rjust(_SHARE_WIDTH)
        begun, covered_ns = lane.tally.spread(index, edges_ns)
        used = (begun > 0) | (covered_ns > 0)
        cells = Cells(covered_ns / lengths_ns, used, lane.colour(number))
        lane.mark_missing(cells, edges_ns, True)
        [bars] = cells.lines(1)
        lines.append(Text.assemble(" ", name, (share, palette.FAINT), " ", bars))
    title = Text(f"{lane.group} {lane.title}, by name", palette.FAINT)
    return [ruled(title, width), *lines] if lines else []
