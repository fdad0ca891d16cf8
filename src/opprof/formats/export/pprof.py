"""Exports the totals as a pprof profile, which is complete even where the timeline is not."""

from __future__ import annotations

import gzip
from collections.abc import Iterator, Mapping, Sequence

from opprof.analysis.op_table import display_names
from opprof.analysis.profile import Profile
from opprof.analysis.stacks.flame import Detail, leaves_of, times_of
from opprof.formats import text
from opprof.formats.export import pprof_pb2 as pb
from opprof.formats.export.names import device_name, process_name, thread_name
from opprof.formats.output_file import Kind
from opprof.formats.report.kernels import NO_OP
from opprof.model.keys import OpName
from opprof.model.process import Process
from opprof.model.stacks import Frame, SampleKey

# Every export begins with the two _CPU_TYPES, whose words are the first in the string table.
_OPENING = pb.Profile(sample_type=[pb.ValueType(type=1, unit=2), pb.ValueType(type=3, unit=4)])
KIND = Kind("a pprof profile that opprof exported", _OPENING.SerializeToString(), is_packed=True)

_CPU_TYPES = {"calls": "count", "time": "nanoseconds"}
_GPU_TYPES = {"gpu_calls": "count", "gpu_time": "nanoseconds"}
_SAMPLED_TYPES = {
    "sampled_time": Detail(),
    "sampled_own_frames": Detail(frames="none"),
    "sampled_all_frames": Detail(frames="all"),
    "sampled_all_threads": Detail(idle_threads=True),
}


def as_pprof(profile: Profile) -> Iterator[bytes]:
    types = _CPU_TYPES | (_GPU_TYPES if profile.gpu else {})
    if any(each.stacks and each.stacks.times_ns for each in profile.processes):
        types |= dict.fromkeys(_SAMPLED_TYPES, "nanoseconds")
    builder = _Builder(types)
    launching = (row.op for row in profile.kernels if row.op)
    names = display_names({*(row.op for row in profile.ops.values()), *launching})
    for process in profile.processes:
        _add_ops(builder, process, names)
        _add_gpu_work(builder, process, names)
        _add_stacks(builder, process, names)
    starts_ns = (each.start_ns + each.wall_offset_ns for each in profile.processes)
    message = builder.message
    message.time_nanos = min(starts_ns, default=0)
    message.duration_nanos = profile.duration_ns
    message.default_sample_type = builder.string("time")
    message.comment.extend([builder.string(text.printable(each)) for each in profile.warnings])
    yield gzip.compress(message.SerializeToString(), mtime=0)


def _add_ops(builder: _Builder, process: Process, names: Mapping[OpName, str]) -> None:
    for key, totals in process.ops.items():
        stack = [key.range, names[key.op]]
        labels = {"process": process_name(process), "thread": thread_name(process, key.thread)}
        if set(totals.phases) <= {"other"}:  # where no phase was seen, `other` says nothing
            builder.add(stack, labels, calls=totals.whole.calls, time=totals.self_ns)
            continue
        builder.add(stack, labels, calls=totals.whole.calls)
        for phase, timing in totals.phases.items():
            builder.add([*stack, phase], labels, time=timing.total_ns)


def _add_gpu_work(builder: _Builder, process: Process, names: Mapping[OpName, str]) -> None:
    for (work, origin, stream), totals in process.gpu.totals.items() if process.gpu else ():
        op = names[origin.op_name] if origin.op_name else NO_OP
        labels = {
            "process": process_name(process),
            "stream": f"{device_name(stream.device)} stream {stream.id}",
        }
        whole = totals.whole
        builder.add(
            [origin.range, op, work.name], labels, gpu_calls=whole.calls, gpu_time=whole.total_ns
        )


def _add_stacks(builder: _Builder, process: Process, names: Mapping[OpName, str]) -> None:
    if (stacks := process.stacks) is None:
        return
    values: dict[SampleKey, dict[str, int]] = {}
    for sample_type, detail in _SAMPLED_TYPES.items():
        for key, ns in times_of(stacks, detail).items():
            values.setdefault(key, {})[sample_type] = ns
    for (thread, stack, activity, _), sampled in values.items():
        leaf, *phase = (each.text for each in leaves_of(activity))
        leaf = names.get(activity.op, leaf) if activity.op else f"({leaf})"
        labels = {"process": process_name(process), "thread": stacks.threads[thread].label}
        builder.add([*stacks.frames_of(stack), leaf, *phase], labels, **sampled)


class _Builder:
    def __init__(self, types: Mapping[str, str]) -> None:
        self.message = pb.Profile(string_table=[""])
        self._types = types
        self._strings = {"": 0}
        self._frames: dict[str | Frame, int] = {}
        self._functions: dict[tuple[str, str], int] = {}
        for name, unit in types.items():
            self.message.sample_type.add(type=self.string(name), unit=self.string(unit))

    def add(
        self, stack: Sequence[str | Frame | None], labels: Mapping[str, str], **values: int
    ) -> None:
        """Adds a sample. The outermost frame comes first in `stack`."""
        self.message.sample.add(
            location_id=[self._frame(name) for name in reversed(stack) if name is not None],
            value=[values.get(name, 0) for name in self._types],
            label=[
                pb.Label(key=self.string(key), str=self.string(text.printable(value)))
                for key, value in labels.items()
            ],
        )

    def string(self, content: str) -> int:
        if content not in self._strings:
            self._strings[content] = len(self._strings)
            self.message.string_table.append(content)
        return self._strings[content]

    def _frame(self, frame: str | Frame) -> int:
        if frame not in self._frames:
            number = self._frames[frame] = len(self._frames) + 1
            name, path, line = frame[:3] if isinstance(frame, Frame) else (frame, "", 0)
            at = pb.Line(function_id=self._function(name, path), line=line)
            self.message.location.add(id=number, line=[at])
        return self._frames[frame]

    def _function(self, name: str, path: str) -> int:
        if (name, path) not in self._functions:
            number = self._functions[name, path] = len(self._functions) + 1
            # pprof prints names to the terminal as they are, and merges equal ones of any file.
            label = text.printable(Frame(name, path, 0).label(with_line=False))
            self.message.function.add(
                id=number, name=self.string(label), filename=self.string(text.printable(path))
            )
        return self._functions[name, path]
