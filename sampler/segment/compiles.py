"""Reads what was compiled, from the notes and sums that instrument/features/compiles.py writes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

from opprof.instrument.note_layout import NOTE_SEPARATOR
from opprof.model.compiles import Compiled, CompiledFunction, FusedKernel, GraphBreak
from opprof.model.masking import masked_source
from opprof.model.totals import MAX_FIGURE
from opprof.sampler.segment.mapping import Segment

# A reason quotes the program's code and values. Every reading would search the same ones again.
_masked = lru_cache(maxsize=4096)(masked_source)


def read_compiled(segment: Segment) -> Compiled:
    notes: dict[str, list[list[str]]] = defaultdict(list)
    for key, value in segment.notes():
        notes[key].append(value.split(NOTE_SEPARATOR))
    if not (notes["compiled"] or notes["graph_break"] or notes["kernel"]):
        return Compiled()
    sums = {str(at): each for at, each in enumerate(segment.part("pauses")["compiles"].tolist())}
    reasons, eager = _texts_by_function(notes["recompiled"]), _texts_by_function(notes["eager"])
    functions = [
        CompiledFunction(
            name,
            framework,
            site or None,
            compiles=sums[number][0],
            total_ns=sums[number][1],
            reasons=tuple(reasons[number]),
            eager=next(iter(eager[number]), None),
        )
        for number, framework, name, site in _with_fields(notes["compiled"], 4)
        if number in sums and max(sums[number]) < MAX_FIGURE
    ]
    return Compiled(
        tuple(each for each in functions if each.total_ns or each.eager),
        tuple(GraphBreak(at, _masked(why)) for at, why in _with_fields(notes["graph_break"], 2)),
        tuple(
            FusedKernel(fields[0], tuple(fields[1].split()), tuple(fields[2:]))
            for fields in notes["kernel"]
            if len(fields) >= 2
        ),
    )


def _with_fields(notes: Sequence[list[str]], count: int) -> list[list[str]]:
    return [fields for fields in notes if len(fields) == count]


def _texts_by_function(notes: Sequence[list[str]]) -> dict[str, list[str]]:
    texts = defaultdict(list)
    for number, text in _with_fields(notes, 2):
        texts[number].append(_masked(text))
    return texts
