"""Splits a trace's ops by layer, line and shape. A backward node has its forward op's origin."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from opprof.analysis.spans.nesting import NONE, Nesting, depths, nesting_order
from opprof.formats.traces.details import LAYER_CALL, MAX_VALUES, Details
from opprof.formats.traces.threads import Labels, ThreadSpans
from opprof.model.arrays import groups, indexes_in
from opprof.model.breakdowns import BreakdownKey, BreakdownKind, Breakdowns, Weights
from opprof.model.keys import OpName
from opprof.model.totals import Totals, combined_by_key

_Values = NDArray[np.int32]  # numbers of layers or lines, or NONE


def trace_breakdowns(
    threads: Sequence[ThreadSpans],
    layer_calls: Sequence[bytearray],
    details: Details,
    labels: Labels,
) -> Breakdowns:
    rows: list[tuple[BreakdownKey, Totals]] = []
    if any(layer_calls):
        layers = list(map(_LayerCalls, layer_calls))
        names = list(details.layers)
        if details.has_classes_only:
            names = _split_by_caller(layers, names)
        of_details = [
            each.around(thread.details) for each, thread in zip(layers, threads, strict=True)
        ]
        of_ops = [
            each.around(thread.op_events) for each, thread in zip(layers, threads, strict=True)
        ]
        paths = _paths(layers, names)
        rows += _rows("module", paths, threads, of_details, of_ops, labels)
    if details.lines and not details.has_python_events:
        of_details = [thread.details["line"] for thread in threads]
        of_ops = [thread.first_in_each_op(thread.details["line"]) for thread in threads]
        rows += _rows("site", list(details.lines), threads, of_details, of_ops, labels)
    for thread in threads:
        rows += _of_nodes(thread, "module", list(details.layers), labels)
        rows += _of_nodes(thread, "shape", list(details.shapes), labels)
    totals = combined_by_key(rows)
    weights = {key: Weights(each.whole.total_ns) for key, each in totals.items()}
    return Breakdowns(frozenset(key.kind for key in totals), totals, weights=weights)


class _LayerCalls:
    def __init__(self, packed: bytearray) -> None:
        calls = np.frombuffer(packed, LAYER_CALL)
        calls = calls[nesting_order(calls["start_ns"], calls["start_ns"] + calls["duration_ns"])]
        self._nesting = Nesting(calls["start_ns"], calls["start_ns"] + calls["duration_ns"])
        self._layers = np.append(calls["layer"], np.int32(NONE))

    def around(self, events: NDArray[np.void]) -> _Values:
        starts_ns = events["start_ns"]
        return self._layers[self._nesting.innermost(starts_ns, starts_ns + events["duration_ns"])]

    def split_by_caller(self, numbers: dict[tuple[int, int], int]) -> None:
        """Gives each pair of a caller and a class a number of its own, which `numbers` keeps."""
        parents = self._nesting.parents
        for _, calls in groups([depths(parents)]):
            columns = [self._layers[parents[calls]], self._layers[calls]]
            for (caller, layer_class), members in groups(columns):
                if len(numbers) < MAX_VALUES:
                    numbers.setdefault((caller, layer_class), len(numbers))
                self._layers[calls[members]] = numbers.get((caller, layer_class), caller)

    def first_callers(self) -> Iterator[tuple[int, int]]:
        """Yields each layer with the one that called it first, or NONE. Callers come first."""
        _, firsts = np.unique(self._layers[:-1], return_index=True)
        firsts = np.sort(firsts[self._layers[firsts] != NONE])
        callers = self._layers[self._nesting.parents[firsts]]
        return zip(self._layers[firsts].tolist(), callers.tolist(), strict=True)


def _split_by_caller(threads: Sequence[_LayerCalls], classes: Sequence[str]) -> list[str]:
    """Where a trace does not tell the layers of a class apart, their callers do in part."""
    numbers: dict[tuple[int, int], int] = {}
    for calls in threads:
        calls.split_by_caller(numbers)
    return [f"{classes[layer_class]}_{number}" for (_, layer_class), number in numbers.items()]


def _of_nodes(
    thread: ThreadSpans, kind: BreakdownKind, texts: Sequence[str], labels: Labels
) -> Iterator[tuple[BreakdownKey, Totals]]:
    if len(thread.nodes):
        for (label, value), members in groups([thread.op_events["label"], thread.nodes[kind]]):
            if value != NONE:
                op = OpName(labels.all[label].name, labels.all[label].framework)
                yield BreakdownKey(op, kind, texts[value]), thread.totals_of(members)


def _paths(threads: Sequence[_LayerCalls], names: Sequence[str]) -> list[str]:
    """Names each layer after its class, since a trace has no attribute names.

    The trace numbers the layers of a class through the whole model. Here only siblings are.
    """
    callers: dict[int, int] = {}
    for calls in threads:
        for layer, caller in calls.first_callers():
            callers.setdefault(layer, caller)
    classes = [name.rpartition("_")[0] or name for name in names]
    siblings: dict[tuple[int, str], dict[int, int]] = defaultdict(dict)
    for layer, caller in callers.items():
        places = siblings[caller, classes[layer]]
        places[layer] = len(places)
    paths = [""] * len(names)
    for layer, caller in callers.items():
        places = siblings[caller, classes[layer]]
        name = f"{classes[layer]}_{places[layer]}" if len(places) > 1 else classes[layer]
        if caller == NONE:
            paths[layer] = f"({classes[layer]})"
        else:
            paths[layer] = name if callers[caller] == NONE else f"{paths[caller][:1024]}.{name}"
    return paths


def _rows(
    kind: BreakdownKind,
    texts: Sequence[str],
    threads: Sequence[ThreadSpans],
    of_details: Sequence[_Values],
    of_ops: Sequence[_Values],
    labels: Labels,
) -> Iterator[tuple[BreakdownKey, Totals]]:
    forwards = [
        _forward_ops(thread, values) for thread, values in zip(threads, of_details, strict=True)
    ]
    for at, (thread, values) in enumerate(zip(threads, of_ops, strict=True)):
        ops = thread.op_events
        is_node = labels.kinds.is_node[ops["label"]]
        nodes = ops[is_node]
        around = Nesting(nodes["start_ns"], nodes["start_ns"] + nodes["duration_ns"]).innermost(
            ops["start_ns"], ops["start_ns"] + ops["duration_ns"]
        )
        of_nodes = _joined(thread, is_node, [forwards[at], *forwards])
        is_backward = around != NONE
        # Only a layer that is called within a node says more than the node does.
        inherits = is_backward & (is_node | (values == NONE) | (kind == "site"))
        values = np.where(inherits, np.append(of_nodes, NONE)[around], values)
        for (label, value, backward), members in groups([ops["label"], values, is_backward]):
            if value != NONE:
                op = OpName(labels.all[label].name, labels.all[label].framework)
                yield (
                    BreakdownKey(op, kind, texts[value], bool(backward)),
                    thread.totals_of(members),
                )


def _forward_ops(thread: ThreadSpans, values: _Values) -> tuple[NDArray[np.int64], _Values]:
    """Returns sequence numbers and their values. Of ops with one number, the last made the node."""
    details = thread.details
    chosen = np.flatnonzero((details["sequence"] != NONE) & (details["forward_thread"] == 0))[::-1]
    return details["sequence"][chosen], values[chosen]


def _joined(
    thread: ThreadSpans,
    is_node: NDArray[np.bool_],
    forwards: Sequence[tuple[NDArray[np.int64], _Values]],
) -> _Values:
    """Returns the value of each node's forward op."""
    details = thread.details
    of_nodes = np.where(details["forward_thread"] > 0, np.arange(len(details)), NONE)
    places = thread.first_in_each_op(of_nodes)[is_node]
    values = np.full(len(places), NONE, np.int32)
    numbered = np.flatnonzero(places != NONE)
    own = details[places[numbered]]
    for _, members in groups([own["forward_thread"]]):
        # A trace does not say which thread has which id, so the one with most nodes is taken.
        matches = [indexes_in(sequences, own["sequence"][members]) for sequences, _ in forwards]
        best = int(np.argmax([np.count_nonzero(each != NONE) for each in matches]))
        values[numbered[members]] = np.append(forwards[best][1], NONE)[matches[best]]
    # A node without a number adds the gradient of the node before it to a parameter.
    previous = np.maximum.accumulate(np.where(places != NONE, np.arange(len(places)), 0))
    return values[previous]
