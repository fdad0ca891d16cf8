"""Stack samples to and from the snapshot's messages."""

from __future__ import annotations

from opprof.formats import snapshot_pb2 as pb
from opprof.model.stacks import Stacks


def write_stacks(stacks: Stacks) -> pb.Stacks:
    return pb.Stacks()


def read_stacks(stacks: pb.Stacks) -> Stacks:
    return Stacks()
