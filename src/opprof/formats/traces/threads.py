"""Works out from one thread's spans what the agent would have recorded on that thread."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from opprof.analysis.gpu.attribution import LAUNCH, Spans, ranges_of_ops
from opprof.analysis.gpu.call_kinds import outermost_calls
from opprof.analysis.spans.nesting import NONE, Nesting, depths
from opprof.formats.traces.calls import Calls
from opprof.formats.traces.details import DETAIL, NODE, ThreadKey
from opprof.formats.traces.events import SPAN
from opprof.formats.traces.nodes import OpKinds
from opprof.formats.traces.phases import PhaseSums, innermost_parts
from opprof.formats.traces.tools.reader import Reader
from opprof.model.arrays import groups
from opprof.model.gpu import CALL_ROWS, DEVICE_WAIT, GRAPH_REPLAY, KERNEL_LAUNCH, UNKNOWN
from opprof.model.keys import OpKey, OpName, RangeKey
from opprof.model.timeline import EVENT, Label, SpanKind, Timeline
from opprof.model.totals import Totals

_TIMED_DETAIL = np.dtype([*DETAIL.descr, ("start_ns", np.int64), ("duration_ns", np.int64)])
_MAX_DEPTH = np.iinfo(EVENT["depth"]).max


class Labels:
    """A trace's labels, with the tables that all its threads look them up in."""

    def __init__(self, reader: Reader) -> None:
        written, gpu = list(reader.events.labels), reader.events.gpu
        call_rows = (Label(op.name, "op", op.framework) for op in CALL_ROWS)
        self.all = labels = (*written, Label("wait", "phase", ""), *call_rows)
        self.wait = len(written)
        self.has_ops = any(label.kind == "op" for label in written)
        self.calls = Calls(labels, gpu)
        self.are: dict[SpanKind, NDArray[np.bool_]] = {
            kind: np.array([label.kind == kind for label in labels], np.bool_)
            for kind in get_args(SpanKind)
        }
        self.kinds = OpKinds(labels)


class ThreadSpans:
    """One thread's events. `op_events` are the ops with rows, and `self_ns` their Self."""

    def __init__(
        self, packed: bytearray, index: int, labels: Labels, reader: Reader, *, nested: bool
    ) -> None:
        """Sorts and nests the spans, and empties `packed`, which may be most of the memory used."""
        self._index, self._labels = index, labels
        spans = np.frombuffer(packed, SPAN)
        self.op_events = self._ops_with_rows(spans, id(packed), reader, nested=nested)
        self.range_events = self._in_order(spans, "range")
        self.call_events = self._in_order(spans, "call")
        self.pause_events = self._in_order(spans, "pause")
        phases = self._in_order(spans, "phase")
        calls = spans if reader.has_raw_calls else np.zeros(0, SPAN)
        self.launches = self._launches(calls, reader.events.launches.pop(id(packed), b""))
        waiting_calls = self._in_order(labels.calls.waits(calls), "call")
        graph_launches = self._in_order(labels.calls.graph_launches(calls), "call")
        kernel_launches = self._in_order(labels.calls.kernel_launches(calls), "call")
        del spans, calls
        packed.clear()

        self._add_as_ops(graph_launches, GRAPH_REPLAY)
        if labels.has_ops:  # otherwise the kernels themselves are shown
            self._add_as_ops(kernel_launches, KERNEL_LAUNCH)
        if len(self.op_events):  # or a thread that only watches the GPU would look like the busiest
            self._add_as_ops(waiting_calls, DEVICE_WAIT)
        del kernel_launches
        ops = _nest(self.op_events)
        self.self_ns = _self_ns(self.op_events, ops, self.pause_events)
        self._op_of_detail = ops.innermost(self.details["start_ns"], _ends_ns(self.details))
        self._add_flops()
        self.phase_events = self._add_phases(phases, waiting_calls, ops)
        _nest(self.range_events)
        _nest(self.call_events)
        levels = np.append(self.op_events["depth"].astype(np.int32) + 1, np.int32(0))
        for events in (self.call_events, self.pause_events):
            around = ops.innermost(events["start_ns"], _ends_ns(events))
            events["depth"] = np.minimum(events["depth"] + levels[around], _MAX_DEPTH)

    def op_totals(self) -> dict[OpKey, Totals]:
        events, labels = self.op_events, self._labels.all
        ranges = Spans(Timeline(labels, self.range_events), self._index, "range")
        within = ranges_of_ops(ranges, events["start_ns"], _ends_ns(events))
        totals = {}
        for (label, range_label), members in groups([events["label"], within]):
            op = OpName(labels[label].name, labels[label].framework)
            key = OpKey(op, self._index, None if range_label == NONE else labels[range_label].name)
            totals[key] = self.totals_of(members)
        return totals

    def totals_of(self, ops: NDArray[np.intp]) -> Totals:
        totals = Totals.of(self.op_events["duration_ns"][ops], self._phases.of(ops))
        return replace(totals, flops=int(self._flops[ops].sum())) if len(self._flops) else totals

    def first_in_each_op(self, values: NDArray[Any]) -> NDArray[np.int32]:
        """Takes a value for each of `details`. Returns each op's first that is not NONE."""
        known = np.flatnonzero((values != NONE) & (self._op_of_detail != NONE))
        ops, firsts = np.unique(self._op_of_detail[known], return_index=True)
        found = np.full(len(self.op_events), NONE, np.int32)
        found[ops] = values[known[firsts]]
        return found

    def range_totals(self) -> dict[RangeKey, Totals]:
        return {
            RangeKey(self._labels.all[label].name, self._index): Totals.of(
                self.range_events["duration_ns"][members]
            )
            for (label,), members in groups([self.range_events["label"]])
        }

    def _ops_with_rows(
        self, spans: NDArray[np.void], thread: ThreadKey, reader: Reader, *, nested: bool
    ) -> NDArray[np.void]:
        """Also sets `details` to those of all ops, in their order, and `nodes`."""
        packed_details = reader.events.details.of_ops.pop(thread, b"")
        order = self._order_of(spans, "op")
        ops = self._events(spans, order)
        written = np.frombuffer(packed_details, DETAIL)
        detail_of_span = np.full(len(spans), NONE, np.int32)
        detail_of_span[written["span"]] = np.arange(len(written))
        with_details = np.flatnonzero(detail_of_span[order] != NONE)
        details = self.details = np.empty(len(with_details), _TIMED_DETAIL)
        details[list(DETAIL.names or ())] = written[detail_of_span[order[with_details]]]
        for name in ("start_ns", "duration_ns"):
            details[name] = ops[name][with_details]
        del written, detail_of_span, packed_details
        nodes = np.frombuffer(reader.events.details.nodes.pop(thread, b""), NODE)
        # Where the ops have any, each has one.
        self.nodes = nodes[nodes["span"].searchsorted(order)] if len(nodes) else nodes
        del order
        records_graph = np.zeros(len(ops), np.bool_)
        records_graph[with_details] = details["sequence"] != NONE
        has_row = reader.choose_rows(ops, self._labels.kinds, records_graph, nested=nested)
        return ops if has_row.all() else ops[has_row]

    def _add_flops(self) -> None:
        """Sums each op's FLOPs. A product within a convolution or a batch does not count again."""
        counted = np.flatnonzero((self.details["flops"] > 0) & (self._op_of_detail != NONE))
        calls = self.details[counted]
        counted = counted[Nesting(calls["start_ns"], _ends_ns(calls)).parents == NONE]
        flops = self.details["flops"][counted]
        self._flops = np.bincount(
            self._op_of_detail[counted], flops, len(self.op_events) if len(counted) else 0
        )

    def _add_as_ops(self, calls: NDArray[np.void], op: OpName) -> None:
        """Makes each of these calls that lies outside every op a call of `op`."""
        ops, calls = self.op_events, outermost_calls(calls)
        around = Nesting(ops["start_ns"], _ends_ns(ops)).innermost(
            calls["start_ns"], _ends_ns(calls)
        )
        if len(added := calls[around == NONE]):
            added["label"] = self._labels.wait + 1 + CALL_ROWS.index(op)
            self.op_events = np.insert(ops, ops["start_ns"].searchsorted(added["start_ns"]), added)

    def _add_phases(
        self, written: NDArray[np.void], waiting_calls: NDArray[np.void], ops: Nesting
    ) -> NDArray[np.void]:
        """Sums each op's phases, and returns the events of those that are in an op."""
        phases = outermost_calls(waiting_calls)
        phases["label"] = self._labels.wait
        if len(written):
            phases = innermost_parts(
                [self.op_events, written, phases, self.pause_events], self._labels.are["phase"]
            )
        around = ops.innermost(phases["start_ns"], _ends_ns(phases))
        phases, around = phases.compress(around != NONE), around[around != NONE]
        phases["depth"] = np.minimum(self.op_events["depth"][around], _MAX_DEPTH - 1) + 1
        self._phases = PhaseSums(phases, around, self._labels.all, self.self_ns)
        return phases

    def _in_order(self, spans: NDArray[np.void], kind: SpanKind) -> NDArray[np.void]:
        return self._events(spans, self._order_of(spans, kind))

    def _order_of(self, spans: NDArray[np.void], kind: SpanKind) -> NDArray[np.int32]:
        chosen = np.flatnonzero(self._labels.are[kind][spans["label"]]).astype(np.int32)
        return chosen[_order(*(spans[name][chosen] for name in ("start_ns", "duration_ns", "id")))]

    def _events(self, spans: NDArray[np.void], chosen: NDArray[np.int32]) -> NDArray[np.void]:
        events = np.zeros(len(chosen), EVENT)
        for name in ("start_ns", "duration_ns", "label"):
            events[name] = spans[name][chosen]
        events["thread"] = self._index
        return events

    def _launches(self, spans: NDArray[np.void], others: bytes | bytearray) -> NDArray[np.void]:
        if others:
            spans = np.frombuffer(others, SPAN)
            chosen = np.ones(len(spans), np.bool_)
        else:
            chosen = self._labels.are["call"][spans["label"]] & (spans["id"] != UNKNOWN)
        launches = np.empty(np.count_nonzero(chosen), LAUNCH)
        for name in ("start_ns", "duration_ns"):
            launches[name] = spans[name][chosen]
        launches["correlation"], launches["thread"] = spans["id"][chosen], self._index
        return launches


def _ends_ns(events: NDArray[np.void]) -> NDArray[np.int64]:
    ends_ns: NDArray[np.int64] = events["start_ns"] + events["duration_ns"]
    return ends_ns


def _order(
    starts_ns: NDArray[np.int64], durations_ns: NDArray[np.int64], ids: NDArray[np.int64]
) -> NDArray[np.intp]:
    """Puts each span after all that contain it."""
    order = np.lexsort((ids, -durations_ns, starts_ns))
    # With whole microseconds, a short op can seem to lie within the next. The ids give the order.
    instants = np.flatnonzero(durations_ns[order] == 0)
    if len(instants):
        starts_ns = starts_ns[order]
        longest = starts_ns.searchsorted(starts_ns[instants])
        came_later = np.ones(len(order), np.bool_)
        came_later[instants] = ids[order[instants]] > ids[order[longest]]
        came_later[instants[ids[order[instants]] == UNKNOWN]] = True
        order = order[np.lexsort((came_later, starts_ns))]
    return order


def _nest(events: NDArray[np.void]) -> Nesting:
    """Fills in the depths."""
    nesting = Nesting(events["start_ns"], _ends_ns(events))
    events["depth"] = np.minimum(depths(nesting.parents), _MAX_DEPTH)
    return nesting


def _self_ns(events: NDArray[np.void], ops: Nesting, pauses: NDArray[np.void]) -> NDArray[np.int64]:
    self_ns = np.append(events["duration_ns"], 0)  # the last entry stands for the parent NONE
    np.subtract.at(self_ns, ops.parents, events["duration_ns"])
    paused = ops.innermost(pauses["start_ns"], _ends_ns(pauses))
    np.subtract.at(self_ns, paused, pauses["duration_ns"])
    # Children that overlap each other could add up to more than their parent.
    return self_ns.clip(0, out=self_ns)[:-1]
