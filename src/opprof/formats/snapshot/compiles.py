"""Converts what a process compiled to and from its message."""

from __future__ import annotations

from opprof.formats.snapshot import snapshot_pb2 as pb
from opprof.formats.snapshot.totals import read_fields
from opprof.model.compiles import Compiled, CompiledFunction, FusedKernel, GraphBreak

_PLAIN_FIELDS = ("function", "framework", "site", "compiles", "total_ns", "eager")


def write_compiled(compiled: Compiled) -> pb.Compiled | None:
    if compiled == Compiled():
        return None
    return pb.Compiled(
        functions=[pb.Compiled.Function(**each._asdict()) for each in compiled.functions],
        graph_breaks=[pb.Compiled.GraphBreak(**each._asdict()) for each in compiled.graph_breaks],
        kernels=[pb.Compiled.Kernel(**each._asdict()) for each in compiled.kernels],
    )


def read_compiled(message: pb.Compiled) -> Compiled:
    return Compiled(
        tuple(
            CompiledFunction(**read_fields(each, _PLAIN_FIELDS), reasons=tuple(each.reasons))
            for each in message.functions
        ),
        tuple(GraphBreak(each.site, each.reason) for each in message.graph_breaks),
        tuple(
            FusedKernel(each.name, tuple(each.ops), tuple(each.sites)) for each in message.kernels
        ),
    )
