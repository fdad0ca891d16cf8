"""Converts the breakdowns and counters of ops to and from the snapshot's messages."""

from __future__ import annotations

from collections.abc import Iterator

from opprof.formats.snapshot import snapshot_pb2 as pb
from opprof.formats.snapshot.totals import read_totals, require, write_totals
from opprof.model.breakdowns import BREAKDOWN_KINDS, BreakdownKey, BreakdownKind, Breakdowns
from opprof.model.gpu import Allocations
from opprof.model.keys import OpName
from opprof.model.op_counters import OpCounters


def write_breakdowns(breakdowns: Breakdowns) -> pb.Breakdowns:
    return pb.Breakdowns(
        kinds=[kind.upper() for kind in BREAKDOWN_KINDS if kind in breakdowns.kinds],
        rows=[
            pb.Breakdowns.Row(
                **op._asdict(), kind=kind.upper(), value=value, totals=write_totals(totals)
            )
            for (op, kind, value), totals in breakdowns.totals.items()
        ],
        source_lines=[
            pb.Breakdowns.SourceLine(site=site, text=text)
            for site, text in breakdowns.source_lines.items()
        ],
    )


def read_breakdowns(breakdowns: pb.Breakdowns) -> Breakdowns:
    totals = {
        BreakdownKey(OpName(row.name, row.framework), _kind(row.kind), row.value): read_totals(
            row.totals
        )
        for row in breakdowns.rows
    }
    require(len(totals) == len(breakdowns.rows), "a row is repeated")
    lines = {line.site: line.text for line in breakdowns.source_lines}
    return Breakdowns(frozenset(map(_kind, breakdowns.kinds)), totals, lines)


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
