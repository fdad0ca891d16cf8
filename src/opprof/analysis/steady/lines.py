"""Estimates the lines, layers and shapes of a part of a run that was cut out by events.

Events do not say which line made a call. But they tell how many of an op's calls were left out and
how long those in the part took, which rules out most lines of the start-up and the tail.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from opprof.model.breakdowns import UNREAD, BreakdownKey, BreakdownKind, Breakdowns, Unseen, Weights
from opprof.model.keys import OpName
from opprof.model.process import Process
from opprof.model.totals import PHASES, Timing, Totals

_SAMPLING_ERROR = 1.2
_ROUNDING = 1.01  # between an event's duration and the same call's in a row

_NO_CALLS = Totals(Timing(0, 0))

_Rows = dict[BreakdownKey, Weights]


def breakdowns_of_part(whole: Process, part: Process, with_events: Process) -> Breakdowns:
    """`with_events` has the sums of all the calls of `whole` that the timeline holds."""
    breakdowns, leads_ns = whole.breakdowns, _leads_ns(part)
    in_whole, in_part, in_events = _by_op(whole), _by_op(part), _by_op(with_events)
    seen = dict(breakdowns.totals.items())
    known = {key: Weights(each.whole.total_ns) for key, each in seen.items()}
    groups: dict[tuple[OpName, BreakdownKind], _Rows] = defaultdict(dict)
    for key, each in (known | dict(breakdowns.weights.items())).items():
        if key.op in in_part and key.op in in_whole:
            groups[key.op, key.kind][key] = each
    totals: dict[BreakdownKey, Totals] = {}
    weights: _Rows = {}
    sampled = set(breakdowns.sampled)
    for (op, kind), rows in groups.items():
        if in_part[op].calls == in_whole[op].calls:
            totals |= {key: seen[key] for key in rows if key in seen}
        else:
            rows = _estimated(rows, seen, in_whole[op], in_part[op], in_events[op])
            sampled.add((op, kind))
        # The first call in the part may have followed the start-up's long pause.
        for key, each in rows.items():
            weights[key] = each._replace(lead_ns=min(each.lead_ns, leads_ns.get(op, each.lead_ns)))
    return replace(breakdowns, totals=totals, weights=weights, sampled=frozenset(sampled))


def _estimated(
    rows: _Rows, seen: Mapping[BreakdownKey, Totals], whole: Timing, part: Timing, events: Timing
) -> _Rows:
    """Returns the weights by which an op's calls in the part are shared out."""
    if any(each.long.millicalls for each in rows.values()):  # those stand for the unread calls
        rows = {key: each for key, each in rows.items() if key.value != UNREAD}
    # The number of calls that were not read is known exactly, and their weights only roughly.
    unread = whole.calls - sum(seen.get(key, _NO_CALLS).whole.calls for key in rows)
    estimated = sum(each.short.millicalls + each.long.millicalls for each in rows.values()) / 1000
    all_calls = {
        key: _all_calls(seen.get(key, _NO_CALLS), each, unread / (estimated or 1))
        for key, each in rows.items()
    }
    possible = {
        key: _without_longer_calls(each, seen.get(key, _NO_CALLS).whole, part)
        for key, each in all_calls.items()
    }
    ruled_out_ns = sum(all_calls[key].total_ns - each.total_ns for key, each in possible.items())
    possible = {key: each for key, each in possible.items() if each.millicalls > 0}
    calls_left_out, left_out_ns = events.calls - part.calls, events.total_ns - part.total_ns

    def may_be_left_out(key: BreakdownKey) -> bool:
        error = _SAMPLING_ERROR if rows[key].short.millicalls else _ROUNDING
        return (
            len(possible) > 1
            and possible[key].millicalls <= 1000 * calls_left_out * error
            and possible[key].total_ns <= (left_out_ns - ruled_out_ns) * error
        )

    shares = {key: each for key, each in possible.items() if not may_be_left_out(key)}
    scale = part.calls / max(whole.calls - calls_left_out, part.calls)  # under 1 if events expired
    result = {key: _weights(rows[key], _times(each, scale), scale) for key, each in shares.items()}
    # What the sure rows do not account for may belong to any of the others.
    rest = Unseen(
        1000 * part.calls - sum(each.short.millicalls for each in result.values()),
        part.total_ns - sum(each.short.total_ns for each in result.values()),
    )
    if len(shares) < len(possible) and rest.millicalls >= 1000 and rest.total_ns > 0:
        key = next(iter(rows))._replace(value=UNREAD, is_backward=False)
        result.setdefault(key, Weights(short=rest))
    return result


def _all_calls(seen: Totals, weights: Weights, correction: float) -> Unseen:
    phases_ns = tuple(seen.phases.get(each, Timing(0, 0)).total_ns for each in PHASES)
    parts = (
        Unseen(1000 * seen.whole.calls, seen.whole.total_ns, phases_ns),
        *(_times(each, correction) for each in (weights.short, weights.long)),
    )
    return Unseen(
        sum(each.millicalls for each in parts),
        sum(each.total_ns for each in parts),
        tuple(map(sum, zip(*(each.phases_ns for each in parts), strict=True))),
    )


def _without_longer_calls(calls: Unseen, seen: Timing, part: Timing) -> Unseen:
    """Takes out the calls of a row that are longer than any in the part, such as a slow first."""
    longest_ns = (part.max_ns or 0) * _ROUNDING
    if not longest_ns or (seen.max_ns or 0) <= longest_ns:
        return calls
    count, ns = (seen.calls, seen.total_ns) if (seen.min_ns or 0) > longest_ns else (1, seen.max_ns)
    millicalls = calls.millicalls - 1000 * count
    total_ns = min(calls.total_ns - (ns or 0), longest_ns * millicalls / 1000)
    return _times(calls, total_ns / (calls.total_ns or 1))._replace(millicalls=millicalls)


def _times(calls: Unseen, factor: float) -> Unseen:
    millicalls, total_ns, *phases_ns = (
        max(round(each * factor), 0) for each in (*calls[:2], *calls.phases_ns)
    )
    return Unseen(millicalls, total_ns, tuple(phases_ns))


def _weights(whole: Weights, calls: Unseen, scale: float) -> Weights:
    denormals_ns = whole.denormals.total_ns * calls.total_ns // (whole.total_ns or 1)
    return Weights(
        lead_ns=round(whole.lead_ns * scale),
        short=calls,
        denormals=whole.denormals._replace(total_ns=denormals_ns),
    )


def _leads_ns(part: Process) -> dict[OpName, int]:
    """Returns the time between ops that came just before each op's outermost calls."""
    labels, events = part.timeline.labels, part.timeline.events
    is_op = np.array([label.kind == "op" for label in labels], np.bool_)
    events = events.compress(is_op[events["label"]] & (events["depth"] == 0))
    events = events.take(np.lexsort((events["start_ns"], events["thread"])))
    earlier, later = events[:-1], events[1:]
    gaps_ns = (later["start_ns"] - earlier["start_ns"] - earlier["duration_ns"]).clip(0)
    sums_ns = np.bincount(later["label"], gaps_ns * (later["thread"] == earlier["thread"]))
    leads_ns = Counter[OpName]()
    for label in np.unique(later["label"]).tolist():
        leads_ns[OpName(labels[label].name, labels[label].framework)] += int(sums_ns[label])
    return dict(leads_ns)


def _by_op(process: Process) -> dict[OpName, Timing]:
    rows: dict[OpName, list[Totals]] = defaultdict(list)
    for key, totals in process.ops.items():
        rows[key.op].append(totals)
    return {op: Totals.combined(each).whole for op, each in rows.items()}
