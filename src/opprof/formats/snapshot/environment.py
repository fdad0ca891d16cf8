"""Converts a process's environment to and from its message."""

from __future__ import annotations

from opprof.formats.snapshot import snapshot_pb2 as pb
from opprof.formats.snapshot.totals import read_fields, require
from opprof.model.environment import Environment

_PLAIN_FIELDS = ("python", "cpu", "affinity", "cpu_quota", "cores")


def write_environment(environment: Environment) -> pb.Environment | None:
    if environment == Environment():
        return None
    return pb.Environment(
        **{name: getattr(environment, name) for name in _PLAIN_FIELDS},
        thread_counts=[
            pb.ThreadCount(framework=framework, count=count)
            for framework, count in environment.thread_counts.items()
        ],
        thread_names=[
            pb.ThreadName(tid=tid, name=name) for tid, name in environment.thread_names.items()
        ],
        are_variables_known=environment.variables is not None,
        variables=[
            pb.Variable(name=name, value=value)
            for name, value in (environment.variables or {}).items()
        ],
    )


def read_environment(message: pb.Environment) -> Environment:
    require(not message.HasField("cpu_quota") or message.cpu_quota > 0, "its quota is not positive")
    variables = {each.name: each.value for each in message.variables}
    return Environment(
        **read_fields(message, _PLAIN_FIELDS),
        thread_counts={each.framework: each.count for each in message.thread_counts},
        thread_names={each.tid: each.name for each in message.thread_names},
        variables=variables if message.are_variables_known else None,
    )
