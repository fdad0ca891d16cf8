"""What --sites, --shapes and --memory record, to and from the snapshot's messages."""

from __future__ import annotations

from opprof.formats.snapshot import snapshot_pb2 as pb
from opprof.formats.snapshot.totals import read_totals, require, write_totals
from opprof.model.details import DETAIL_KINDS, DetailKey, DetailKind, Details
from opprof.model.gpu import Allocations
from opprof.model.keys import OpName
from opprof.model.tensor_memory import TensorMemory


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


def write_tensor_memory(memory: TensorMemory) -> pb.TensorMemory:
    return pb.TensorMemory(
        rows=[
            pb.TensorMemory.Row(**(op._asdict() if op else {}), **sums._asdict())
            for op, sums in memory.items()
        ]
    )


def read_tensor_memory(memory: pb.TensorMemory) -> TensorMemory:
    return {
        OpName(row.name, row.framework) if row.HasField("name") else None: Allocations(
            row.allocations, row.allocated_bytes, row.frees, row.freed_bytes
        )
        for row in memory.rows
    }
