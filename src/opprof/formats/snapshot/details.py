"""Converts the breakdowns and counters of ops to and from the snapshot's messages."""

from __future__ import annotations

from collections.abc import Iterator

from opprof.formats.snapshot import snapshot_pb2 as pb
from opprof.formats.snapshot.totals import read_totals, require, write_totals
from opprof.model.details import DETAIL_KINDS, DetailKey, DetailKind, Details
from opprof.model.gpu import Allocations
from opprof.model.keys import OpName
from opprof.model.op_counters import OpCounters


def write_details(details: Details) -> pb.Details:
    return pb.Details(
        kinds=[kind.upper() for kind in DETAIL_KINDS if kind in details.kinds],
        rows=[
            pb.Details.Row(
                **op._asdict(), kind=kind.upper(), value=value, totals=write_totals(totals)
            )
            for (op, kind, value), totals in details.totals.items()
        ],
        source_lines=[
            pb.Details.SourceLine(site=site, text=text)
            for site, text in details.source_lines.items()
        ],
    )


def read_details(details: pb.Details) -> Details:
    totals = {
        DetailKey(OpName(row.name, row.framework), _kind(row.kind), row.value): read_totals(
            row.totals
        )
        for row in details.rows
    }
    require(len(totals) == len(details.rows), "a row is repeated")
    lines = {line.site: line.text for line in details.source_lines}
    return Details(frozenset(map(_kind, details.kinds)), totals, lines)


def _kind(number: int) -> DetailKind:
    require(0 <= number < len(DETAIL_KINDS), "a row is of an unknown kind")
    return DETAIL_KINDS[number]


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
