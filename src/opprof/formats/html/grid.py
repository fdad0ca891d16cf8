"""A table that the reader can sort, filter and open, as the templates take it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from opprof.formats.html.charts import Distribution, Segment
from opprof.formats.report.sections import Block

MAX_ROWS = 400


class Heading(NamedTuple):
    title: str
    is_text: bool = False
    priority: int = 0  # a narrow page leaves out the columns with the highest numbers first
    help: str = ""
    is_sorted: bool = False  # whether the rows come in this column's order
    is_sortable: bool = True
    has_bars: bool = False  # after its figures


class Cell(NamedTuple):
    text: str
    figure: float | None = None  # what sorting goes by, in a column that is not text
    bar: Sequence[Segment] = ()
    tone: str = ""  # which chooses the text's colour


class Row(NamedTuple):
    cells: Sequence[Cell]
    summary: Sequence[Block] = ()  # these three show when the row is opened
    latencies: Distribution | None = None
    details: Sequence[Block] = ()


class Grid(NamedTuple):
    headings: Sequence[Heading]
    rows: Sequence[Row]
    notes: Sequence[str] = ()
