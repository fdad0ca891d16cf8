"""Converts the breakdowns and counters of ops to and from the snapshot's messages."""

from __future__ import annotations

from collections.abc import Iterator

from opprof.formats.snapshot import snapshot_pb2 as pb
from opprof.formats.snapshot.totals import read_totals, require, write_totals
from opprof.model.breakdowns import (
    BREAKDOWN_KINDS,
    BreakdownKey,
    BreakdownKind,
    Breakdowns,
    Denormals,
    Unseen,
    Weights,
)
from opprof.model.gpu import Allocations
from opprof.model.keys import OpName
from opprof.model.masking import masked_source
from opprof.model.op_counters import OpCounters
from opprof.model.shapes import Size, SizeRange
from opprof.model.totals import PHASES, Totals


def write_breakdowns(breakdowns: Breakdowns) -> pb.Breakdowns:
    weights = breakdowns.weights_of(None)
    return pb.Breakdowns(
        kinds=[kind.upper() for kind in BREAKDOWN_KINDS if kind in breakdowns.kinds],
        rows=[
            _write_row(key, totals, weights.get(key, Weights()))
            for key, totals in breakdowns.totals.items()
        ],
        source_lines=[
            pb.Breakdowns.SourceLine(site=site, text=text)
            for site, text in breakdowns.source_lines.items()
        ],
        sampled=[
            pb.Breakdowns.Sampled(**op._asdict(), kind=kind.upper())
            for op, kind in sorted(breakdowns.sampled)
        ],
        size_ranges=[_write_size_range(key, each) for key, each in breakdowns.size_ranges.items()],
    )


def _write_row(key: BreakdownKey, totals: Totals, weights: Weights) -> pb.Breakdowns.Row:
    short, long = (
        pb.Breakdowns.Unseen(**each._asdict()) if each.millicalls else None
        for each in (weights.short, weights.long)
    )
    return pb.Breakdowns.Row(
        **key.op._asdict(),
        kind=key.kind.upper(),
        value=key.value,
        is_backward=key.is_backward,
        totals=write_totals(totals),
        lead_ns=weights.lead_ns,
        unseen_short=short,
        unseen_long=long,
        denormals=weights.denormals._asdict() if any(weights.denormals) else None,
    )


def _write_size_range(key: BreakdownKey, size_range: SizeRange) -> pb.Breakdowns.SizeRange:
    return pb.Breakdowns.SizeRange(
        **key.op._asdict(),
        family=key.value,
        lowest=[size.lowest for size in size_range.bounds],
        highest=[size.highest for size in size_range.bounds],
        has_one_variable=size_range.has_one_variable,
        rises=size_range.rises,
        falls=size_range.falls,
        line=size_range.line,
    )


def read_breakdowns(breakdowns: pb.Breakdowns) -> Breakdowns:
    rows = {
        BreakdownKey(
            OpName(row.name, row.framework), _kind(row.kind), row.value, row.is_backward
        ): row
        for row in breakdowns.rows
    }
    require(len(rows) == len(breakdowns.rows), "a row is repeated")
    totals = {key: read_totals(row.totals) for key, row in rows.items()}
    return Breakdowns(
        kinds=frozenset(map(_kind, breakdowns.kinds)),
        totals=totals,
        source_lines={line.site: masked_source(line.text) for line in breakdowns.source_lines},
        weights={key: _read_weights(row, totals[key]) for key, row in rows.items()},
        sampled=frozenset(
            (OpName(each.name, each.framework), _kind(each.kind)) for each in breakdowns.sampled
        ),
        size_ranges=dict(map(_read_size_range, breakdowns.size_ranges)),
    )


def _read_weights(row: pb.Breakdowns.Row, totals: Totals) -> Weights:
    short, long = map(_read_unseen, (row.unseen_short, row.unseen_long))
    denormals = Denormals(*(getattr(row.denormals, name) for name in Denormals._fields))
    return Weights(totals.whole.total_ns, row.lead_ns, short, long, denormals)


def _read_unseen(unseen: pb.Breakdowns.Unseen) -> Unseen:
    if not unseen.millicalls:
        return Unseen()
    require(len(unseen.phases_ns) == len(PHASES), "a row's weights lack a phase")
    return Unseen(unseen.millicalls, unseen.total_ns, tuple(unseen.phases_ns))


def _read_size_range(message: pb.Breakdowns.SizeRange) -> tuple[BreakdownKey, SizeRange]:
    counts = {len(message.lowest), len(message.highest), message.family.count("*")}
    require(len(counts) == 1, "a range of sizes lacks a bound")
    key = BreakdownKey(OpName(message.name, message.framework), "shape", message.family)
    bounds = tuple(map(Size, message.lowest, message.highest))
    line = message.line or None
    return key, SizeRange(bounds, message.has_one_variable, message.rises, message.falls, line)


def _kind(number: int) -> BreakdownKind:
    require(0 <= number < len(BREAKDOWN_KINDS), "a row is of an unknown kind")
    return BREAKDOWN_KINDS[number]


def write_op_counters(counters: OpCounters) -> Iterator[pb.OpCounter]:
    for name, amounts in counters.items():
        message = pb.OpCounter(name=name)
        for op, amount in amounts.items():
            message.rows.add(**(op._asdict() if op else {}), amount=amount)
        yield message


def read_op_counters(process: pb.Process) -> OpCounters:
    counters = {
        counter.name: {_op(row): row.amount for row in counter.rows}
        for counter in process.op_counters
    }
    if process.HasField("tensor_memory"):  # as opprof 0.1 wrote it
        for name in Allocations._fields:
            amounts = ((_op(row), getattr(row, name)) for row in process.tensor_memory.rows)
            counters[name] = {op: amount for op, amount in amounts if amount}
    return counters


def _op(row: pb.OpCounter.Row | pb.TensorMemory.Row) -> OpName | None:
    return OpName(row.name, row.framework) if row.HasField("name") else None
