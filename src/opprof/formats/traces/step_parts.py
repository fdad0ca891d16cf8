"""Finds in a trace's events when a thread was in each part of a step."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from opprof.analysis.spans.index import Track
from opprof.formats.traces.threads import Labels, ThreadSpans
from opprof.model.steps import StepPart

LOADER = re.compile(r"enumerate\(DataLoader\)#")
UPDATE = re.compile(r"Optimizer\.step#|Optimization Step$")
_ZERO_GRAD = re.compile(r"Optimizer\.zero_grad#")
_COLLECTIVE = re.compile(r"c10d::|nccl:|gloo:|record_param_comms$|_c10d_functional::")
# Older traces have no scope around a backward node.
_BACKWARD_NODE = re.compile(r"autograd::engine::|torch::autograd::|\w+Backward\d*$")
_BACKWARD_PASS = re.compile(r"Gradient Backward$")  # Paddle's


class NamedEvents:
    """Picks ops and ranges by their names."""

    def __init__(self, labels: Labels) -> None:
        self._names = [label.name for label in labels.all]
        self._matches: dict[re.Pattern[str], NDArray[np.bool_]] = {}

    def among(self, events: NDArray[np.void], pattern: re.Pattern[str]) -> NDArray[np.void]:
        if pattern not in self._matches:
            self._matches[pattern] = np.array([bool(pattern.match(each)) for each in self._names])
        return events.compress(self._matches[pattern][events["label"]])

    def track(self, threads: Iterable[ThreadSpans], pattern: re.Pattern[str]) -> Track:
        columns = (column for each in threads for column in (each.range_events, each.op_events))
        return _union([track_of(self.among(column, pattern)) for column in columns])


def track_of(events: NDArray[np.void]) -> Track:
    return Track(events["start_ns"], events["start_ns"] + events["duration_ns"])


def part_times(
    named: NamedEvents, thread: ThreadSpans, threads: Sequence[ThreadSpans], steps: Track
) -> Mapping[StepPart, NDArray[np.int64]]:
    """Returns each step's time in each part. Where parts overlap, the first one listed counts."""
    loading, updating = named.track([thread], LOADER), named.track([thread], UPDATE)
    clearing = named.track([thread], _ZERO_GRAD)
    nodes = named.track(threads, _BACKWARD_NODE)
    ops = track_of(thread.op_events.compress(thread.op_events["depth"] == 0))
    backward = _union([_backward_passes(nodes, ops), named.track([thread], _BACKWARD_PASS)])
    parts: list[tuple[StepPart, Track]] = [
        ("input", loading),
        ("communication", named.track([thread], _COLLECTIVE)),
        ("backward", backward),
        ("optimizer", clearing),  # which may come between the two passes
        ("forward", _forward_passes(backward, ops, steps, _union([loading, updating]))),
        ("optimizer", updating),  # which may run both passes
    ]
    edges_ns = np.stack([steps.starts_ns, steps.ends_ns], axis=1).ravel()
    so_far, before_ns = Track.of(()), np.zeros(len(steps), np.int64)
    times_ns: dict[StepPart, NDArray[np.int64]] = {}
    for part, track in parts:
        so_far = _union([so_far, track])
        covered_ns = so_far.covered(edges_ns)[::2]
        times_ns[part] = covered_ns - before_ns + times_ns.get(part, 0)
        before_ns = covered_ns
    return times_ns


def _backward_passes(nodes: Track, ops: Track) -> Track:
    """Joins nodes into passes. A pass ends where the thread that waits for it runs an op again."""
    if not len(nodes):
        return nodes
    holes = nodes.holes()
    ops_before_end = ops.starts_ns.searchsorted(holes.ends_ns)
    is_break = ops.starts_ns.searchsorted(holes.starts_ns) < ops_before_end
    return Track(
        np.append(nodes.starts_ns[0], holes.ends_ns[is_break]),
        np.append(holes.starts_ns[is_break], nodes.ends_ns.max()),
    )


def _forward_passes(backward: Track, ops: Track, steps: Track, others: Track) -> Track:
    """A trace does not show a model's call, so this takes the ops that lead up to each backward.

    They are those since the last backward pass, update, batch or step, whichever came last.
    """
    edges_ns = np.sort(np.concatenate([[0], backward.ends_ns, steps.starts_ns, others.ends_ns]))
    after_ns = edges_ns[np.maximum(edges_ns.searchsorted(backward.starts_ns) - 1, 0)]
    first, end = (ops.starts_ns.searchsorted(ns) for ns in (after_ns, backward.starts_ns))
    has_ops = first < end
    ends_ns = np.minimum(ops.ends_ns[end[has_ops] - 1], backward.starts_ns[has_ops])
    return Track.of(zip(ops.starts_ns[first[has_ops]].tolist(), ends_ns.tolist(), strict=True))


def _union(tracks: Sequence[Track]) -> Track:
    starts_ns = np.concatenate([each.starts_ns for each in tracks])
    order = starts_ns.argsort(kind="stable")
    return Track(starts_ns[order], np.concatenate([each.ends_ns for each in tracks])[order])
