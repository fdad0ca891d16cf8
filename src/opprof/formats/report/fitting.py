"""Fits the report's tables and sentences into a terminal."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rich.cells import cell_len

from opprof.analysis.metrics import COLUMNS, Metric
from opprof.formats.report.sections import Block, Table

# By title, on the scale of the metrics. The first column stays, as does any with no priority.
_PRIORITIES = {metric.title: metric.priority for metric in COLUMNS.values()}
_PRIORITIES |= {"Source": 25, "Total": 35, "Mostly in": 65}
_PRIORITIES |= {"Range": 135, "Self/step": 145, "Calls/step": 175}
_GAP = 2
_MIN_WRAPPED_WIDTH = 32
_BEFORE_A_UNIT = re.compile(r"(?<=\d) (?=([nµm]?s|[kMGT]?B)\b)")
_NO_BREAK = "\N{NO-BREAK SPACE}"


class Terminal(NamedTuple):
    width: int
    sort: Metric = COLUMNS["ratio"]  # its column always stays


def fitted(blocks: Iterable[Block], terminal: Terminal) -> Iterator[Block]:
    for block in blocks:
        for each in _narrowed(block, terminal) if isinstance(block, Table) else [block]:
            yield from _wrapped(each, terminal.width)


def _narrowed(table: Table, terminal: Terminal) -> list[Block]:
    """Keeps the most important columns that fit, and says which ones were left out."""
    titles, widths = table.cells[0], _widths(table)
    if _ends_in_text(table):
        widths[-1] = min(widths[-1], _MIN_WRAPPED_WIDTH)
    priorities = [0 if each == terminal.sort.title else _PRIORITIES.get(each, 0) for each in titles]
    priorities[0] = 0
    kept, room = [], terminal.width + _GAP
    for index in sorted(range(len(titles)), key=priorities.__getitem__):
        if not priorities[index] or widths[index] + _GAP <= room:
            kept.append(index)
            room -= widths[index] + _GAP
    if len(kept) == len(titles):
        return [table]
    kept.sort()
    left_out = ", ".join(title for index, title in enumerate(titles) if index not in kept)
    return [
        Table(
            [[row[index] for index in kept] for row in table.cells],
            [place for place, index in enumerate(kept) if index in table.text_columns],
        ),
        f"Add `| less -S` to see {left_out}.",
    ]


def _wrapped(block: Block, width: int) -> Iterator[Block]:
    """Wraps a sentence, or the text in a table's last column."""
    if isinstance(block, Table):
        yield _with_wrapped_end(block, width) if _ends_in_text(block) else block
    elif block.startswith(" "):  # code and stacks are indented, and may be copied
        yield block
    else:
        yield from _wrap(block, width)


def _with_wrapped_end(table: Table, width: int) -> Table:
    room = max(width - sum(each + _GAP for each in _widths(table)[:-1]), _MIN_WRAPPED_WIDTH)
    cells = [
        [*([""] * len(start) if number else start), line]
        for *start, end in table.cells
        for number, line in enumerate(_wrap(end, room))
    ]
    return table._replace(cells=cells)


def _wrap(sentence: str, width: int) -> list[str]:
    joined = _BEFORE_A_UNIT.sub(_NO_BREAK, sentence)
    lines = textwrap.wrap(joined, width, subsequent_indent="  ", break_on_hyphens=False)
    return [line.replace(_NO_BREAK, " ") for line in lines] or [""]


def _widths(table: Table) -> list[int]:
    return [max(map(cell_len, column)) for column in zip(*table.cells, strict=True)]


def _ends_in_text(table: Table) -> bool:
    return len(table.cells[0]) - 1 in table.text_columns
