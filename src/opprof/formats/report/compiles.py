"""The report's account of what was compiled."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from opprof.analysis.op_table import OpStats
from opprof.analysis.profile import Profile
from opprof.formats import text
from opprof.formats.text.compiles import describe_compiles, describe_graph_break

_MAX_ROWS = 8


def compile_lines(profile: Profile, limit: int | None) -> Iterator[str]:
    room = limit or _MAX_ROWS
    # JAX compiles each eager primitive, and those that have no reasons are many and dull.
    notable = (each for each in profile.compiles if each.site or each.reasons or each.eager)
    shown = sorted(notable, key=lambda each: not (each.reasons or each.eager))[:room]
    for function in shown:
        yield from describe_compiles(function)
    if rest := [each for each in profile.compiles if each not in shown]:
        functions = text.plural(len(rest), "more function" if shown else "function")
        duration = text.duration(sum(each.total_ns for each in rest))
        slowest = text.printable(rest[0].function)
        yield f"{functions} took {duration} to compile, above all {slowest}."
    yield from map(describe_graph_break, profile.graph_breaks[:room])
    if more := len(profile.graph_breaks[room:]):
        yield f"It breaks at {text.plural(more, 'more place')}."


def fused_kernel_cells(profile: Profile, limit: int | None) -> list[Sequence[str]]:
    rows: Sequence[OpStats] = profile.rows()
    kernels = [profile.fused_kernels[row.op] for row in rows if row.op in profile.fused_kernels]
    cells = [
        list(map(text.printable, (each.name, ", ".join(each.ops), ", ".join(each.sites))))
        for each in kernels[: limit or _MAX_ROWS]
    ]
    return [["Generated kernel", "Fused ops", "Lines"], *cells] if cells else []
