"""The report's table of the top Python functions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from opprof.analysis.stacks.functions import FunctionTime
from opprof.formats import text
from opprof.model.lines import line_label
from opprof.model.stacks import Frame

_MIN_SHARE = 0.01  # a smaller share rests on too few samples
_MAX_ROWS = 10


def function_cells(functions: Sequence[FunctionTime], limit: int | None) -> Iterator[list[str]]:
    yield ["Python function", "Time", "Share", "Between ops", "Mostly at"]
    for each in functions[: limit or _MAX_ROWS]:
        if each.share >= _MIN_SHARE:
            yield [
                text.printable(Frame(each.function, each.path, 0).label(with_line=False)),
                f"≈{text.duration(each.time_ns)}",
                text.estimate(each.share),
                text.estimate(each.between_ops_ns / each.time_ns),
                text.printable(line_label(each.site)),
            ]
