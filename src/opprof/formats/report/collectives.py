"""The table of collectives, for the screen and the report."""

from __future__ import annotations

from collections.abc import Iterable

from opprof.analysis.gpu.collectives import CollectiveStats
from opprof.formats import text


def collective_cells(rows: Iterable[CollectiveStats]) -> list[list[str]]:
    cells = [["Collective", "Ranks", "Calls", "Bytes", "Total", "Ave", "Bus bandwidth"]]
    cells += (
        [
            text.printable(row.name),
            text.MISSING if row.ranks is None else f"{row.ranks:,}",
            f"{row.calls:,}",
            text.MISSING if row.bytes is None else text.size(row.bytes),
            *map(text.duration, (row.total_ns, row.total_ns / row.calls)),
            bandwidth(row.bus_bytes_per_second),
        ]
        for row in rows
    )
    return cells


def bandwidth(bytes_per_second: float | None) -> str:
    return text.MISSING if bytes_per_second is None else f"{text.size(bytes_per_second)}/s"
