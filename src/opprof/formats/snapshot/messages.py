"""Converts a Profile to and from the Snapshot message."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from opprof.analysis.profile import Profile
from opprof.formats.snapshot import snapshot_pb2 as pb
from opprof.formats.snapshot.breakdowns import (
    read_breakdowns,
    read_op_counters,
    write_breakdowns,
    write_op_counters,
)
from opprof.formats.snapshot.compiles import read_compiled, write_compiled
from opprof.formats.snapshot.environment import read_environment, write_environment
from opprof.formats.snapshot.events import (
    read_counter,
    read_gpu,
    read_timeline,
    write_counter,
    write_gpu,
    write_timeline,
)
from opprof.formats.snapshot.main_thread import read_main_thread, write_main_thread
from opprof.formats.snapshot.memory import read_memory, write_memory
from opprof.formats.snapshot.stacks import read_stacks, write_stacks
from opprof.formats.snapshot.stalls import read_calls, read_stall, write_calls, write_stall
from opprof.formats.snapshot.steps import (
    read_loaders,
    read_steps,
    read_thread_times,
    write_loaders,
    write_steps,
    write_thread_times,
)
from opprof.formats.snapshot.totals import (
    RowReader,
    optional,
    read_fields,
    read_op_key,
    read_totals,
    require,
    write_op_row,
    write_totals,
)
from opprof.model.cpu_use import CpuUse
from opprof.model.keys import OpName, RangeKey
from opprof.model.process import Checkpoints, OpSlices, Process, Slices
from opprof.model.totals import MAX_TIME_NS
from opprof.model.warnings import CodedWarning, Warn
from opprof.version import VERSION

MAGIC = "opprof"
END_MARKER = "end"
FORMAT_VERSION = 1

# These have the same name and type in Process and in its message.
_PLAIN_FIELDS = (
    *("id", "epoch", "pid", "host", "rank", "exit_code", "complete", "wall_offset_ns", "start_ns"),
    *("end_ns", "lost_events", "why_no_gpu", "gpu_is_partial", "gpu_was_interrupted"),
    "is_whole_run",
    "startup_ns",
    "collectives_made",
    "world_size",
)


class CheckpointMessages:
    """A recorder keeps these between saves, as checkpoints are most of a save and never change."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[Process, pb.Process]] = {}  # by id(), kept valid by the entry

    def update(self, profile: Profile) -> None:
        checkpoints = (each for process in profile.processes for each in process.checkpoints.all)
        self._known = {
            id(each): self._known.get(id(each)) or (each, _write_process(each))
            for each in checkpoints
        }

    def __getitem__(self, checkpoint: Process) -> pb.Process:
        return self._known[id(checkpoint)][1]


def to_message(profile: Profile, checkpoints: CheckpointMessages | None = None) -> pb.Snapshot:
    checkpoints = checkpoints or CheckpointMessages()
    checkpoints.update(profile)
    return pb.Snapshot(
        magic=MAGIC,
        format_version=FORMAT_VERSION,
        opprof_version=VERSION,
        nested=profile.nested,
        processes=(_write_with_checkpoints(each, checkpoints) for each in profile.processes),
        **_write_warnings(profile.run_warnings),
        exit_code=profile.exit_code,
        saved_ns=time.time_ns() if profile.complete is False else 0,
        end_marker=END_MARKER,
    )


def from_message(snapshot: pb.Snapshot) -> Profile:
    """Builds the profile. Raises ValueError if the message contradicts itself."""
    processes = tuple(map(_read_with_checkpoints, snapshot.processes))
    exit_code = optional(snapshot, "exit_code")
    return Profile(processes, snapshot.nested, read_warnings(snapshot), exit_code)


def _write_with_checkpoints(process: Process, checkpoints: CheckpointMessages) -> pb.Process:
    message = _write_process(process)
    start, end, at_round_times, _ = process.checkpoints
    if start is not None:
        message.steady_start.CopyFrom(checkpoints[start])
    if end is not None:
        message.steady_end.CopyFrom(checkpoints[end])
    message.at_round_times.extend(checkpoints[each] for each in at_round_times)
    return message


def _read_with_checkpoints(message: pb.Process) -> Process:
    checkpoints = Checkpoints(
        read_process(message.steady_start) if message.HasField("steady_start") else None,
        read_process(message.steady_end) if message.HasField("steady_end") else None,
        tuple(map(read_process, message.at_round_times)),
    )
    return replace(read_process(message), checkpoints=checkpoints)


def _write_process(process: Process) -> pb.Process:
    return pb.Process(
        **{name: getattr(process, name) for name in _PLAIN_FIELDS},
        command=process.command,
        main_thread=write_main_thread(process.main_thread),
        unseen_frameworks=process.unseen_frameworks,
        frameworks=[pb.Framework(name=name, version=v) for name, v in process.frameworks.items()],
        cpu_use=pb.CpuUse(**process.cpu_use._asdict()) if process.cpu_use.watched_ns else None,
        environment=write_environment(process.environment),
        threads=[
            pb.Thread(tid=tid, name=process.thread_names.get(index))
            for index, tid in enumerate(process.threads)
        ],
        ops=[write_op_row(key, totals) for key, totals in process.ops.items()],
        ranges=[
            pb.RangeRow(name=name, thread=thread, totals=write_totals(totals))
            for (name, thread), totals in process.ranges.items()
        ],
        slices=pb.Slices(
            ends_ns=process.slices.ends_ns,
            ops=[
                pb.OpSlices(**op._asdict(), **columns._asdict())
                for op, columns in process.slices.ops.items()
            ],
        ),
        timeline=write_timeline(process.timeline),
        **_write_warnings(process.warnings),
        gpu=write_gpu(process.gpu) if process.gpu else None,
        gpu_unobserved=[
            pb.Interval(start_ns=start, end_ns=end) for start, end in process.gpu_unobserved
        ],
        counters=map(write_counter, process.counters),
        devices=[pb.Device(index=index, name=name) for index, name in process.device_names.items()],
        breakdowns=write_breakdowns(process.breakdowns) if process.breakdowns.kinds else None,
        op_counters=write_op_counters(process.op_counters),
        memory=write_memory(process.memory) if process.memory else None,
        stacks=write_stacks(process.stacks) if process.stacks else None,
        steps=write_steps(process.steps) if process.steps else None,
        open_calls=write_calls(process.open_calls),
        stall=write_stall(process.stall) if process.stall else None,
        compiled=write_compiled(process.compiled),
        loaders=write_loaders(process.loaders),
        thread_times=write_thread_times(process.thread_times),
    )


def read_process(process: pb.Process, read_row: RowReader = read_totals) -> Process:
    ops = {read_op_key(row): read_row(row.totals) for row in process.ops}
    ranges = {RangeKey(row.name, row.thread): read_row(row.totals) for row in process.ranges}
    require(len(ops) + len(ranges) == len(process.ops) + len(process.ranges), "a row is repeated")
    threads = {key.thread for key in ops} | {key.thread for key in ranges}
    require(max(threads, default=-1) < len(process.threads), "a row's thread is not listed")
    times_ns = process.start_ns, process.end_ns, process.wall_offset_ns
    require(max(map(abs, times_ns)) < MAX_TIME_NS, "its times are out of range")
    unobserved = tuple((each.start_ns, each.end_ns) for each in process.gpu_unobserved)
    are_in_range = all(-MAX_TIME_NS < start <= end < MAX_TIME_NS for start, end in unobserved)
    require(are_in_range, "an interval without GPU records is out of range")
    return Process(
        **read_fields(process, _PLAIN_FIELDS),
        command=tuple(process.command),
        main_thread=read_main_thread(process.main_thread),
        unseen_frameworks=tuple(process.unseen_frameworks),
        frameworks={framework.name: framework.version for framework in process.frameworks},
        cpu_use=CpuUse(**read_fields(process.cpu_use, CpuUse._fields)),
        environment=read_environment(process.environment),
        threads=tuple(optional(thread, "tid") for thread in process.threads),
        ops=ops,
        ranges=ranges,
        slices=_read_slices(process.slices),
        timeline=read_timeline(process.timeline, len(process.threads)),
        warnings=read_warnings(process),
        gpu=read_gpu(process.gpu, len(process.threads), read_row)
        if process.HasField("gpu")
        else None,
        gpu_unobserved=unobserved,
        counters=tuple(map(read_counter, process.counters)),
        device_names={device.index: device.name for device in process.devices},
        thread_names={
            index: thread.name
            for index, thread in enumerate(process.threads)
            if thread.HasField("name")
        },
        breakdowns=read_breakdowns(process.breakdowns),
        op_counters=read_op_counters(process),
        memory=read_memory(process.memory) if process.HasField("memory") else None,
        stacks=read_stacks(process.stacks) if process.HasField("stacks") else None,
        steps=read_steps(process.steps, len(process.threads))
        if process.HasField("steps")
        else None,
        open_calls=read_calls(process.open_calls),
        stall=read_stall(process.stall) if process.HasField("stall") else None,
        compiled=read_compiled(process.compiled),
        loaders=read_loaders(process.loaders, len(process.threads)),
        thread_times=read_thread_times(process.thread_times),
    )


def _read_slices(slices: pb.Slices) -> Slices:
    ops = {
        OpName(op.name, op.framework): OpSlices(
            tuple(op.calls), tuple(op.total_ns), tuple(op.self_ns)
        )
        for op in slices.ops
    }
    lengths = {len(column) for columns in ops.values() for column in columns}
    require(lengths <= {len(slices.ends_ns)}, "its slices differ in length")
    return Slices(tuple(slices.ends_ns), ops)


def _write_warnings(warnings: Sequence[CodedWarning]) -> dict[str, Any]:
    codes = [pb.WarningCode(code=each.code, framework=each.framework) for each in warnings]
    return {"warnings": [each.text for each in warnings], "warning_codes": codes}


def read_warnings(message: pb.Snapshot | pb.Process) -> tuple[CodedWarning, ...]:
    if len(message.warning_codes) != len(message.warnings):
        return tuple(Warn.UNSPECIFIED.of(text=text) for text in message.warnings)
    pairs = zip(message.warning_codes, message.warnings, strict=True)
    return tuple(CodedWarning(each.code, text, each.framework) for each, text in pairs)
