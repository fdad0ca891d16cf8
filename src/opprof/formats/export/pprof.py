"""pprof's profile, made of the totals, so that it is whole however much of the timeline is gone."""

from __future__ import annotations

import gzip
from collections.abc import Iterator, Mapping, Sequence

from opprof.formats import text
from opprof.formats.export import pprof_pb2 as pb
from opprof.formats.export.names import device_name, process_name, thread_name
from opprof.formats.kernels import NO_OP
from opprof.model.keys import OpName
from opprof.model.process import Process
from opprof.model.profile import Profile
from opprof.model.stats import display_names

_CPU_TYPES = {"calls": "count", "time": "nanoseconds"}
_GPU_TYPES = {"gpu_calls": "count", "gpu_time": "nanoseconds"}


def as_pprof(profile: Profile) -> Iterator[bytes]:
    builder = _Builder(_CPU_TYPES | (_GPU_TYPES if profile.gpu else {}))
    launching = (row.op for row in profile.kernels if row.op)
    names = display_names({*(row.op for row in profile.ops.values()), *launching})
    for process in profile.processes:
        _add_ops(builder, process, names)
        _add_gpu_work(builder, process, names)
    starts_ns = (each.start_ns + each.wall_offset_ns for each in profile.processes)
    message = builder.message
    message.time_nanos, message.duration_nanos = min(starts_ns, default=0), profile.duration_ns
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


class _Builder:
    def __init__(self, types: Mapping[str, str]) -> None:
        self.message = pb.Profile(string_table=[""])
        self._types = types
        self._strings = {"": 0}
        self._frames: dict[str, int] = {}
        for name, unit in types.items():
            self.message.sample_type.add(type=self.string(name), unit=self.string(unit))

    def add(self, stack: Sequence[str | None], labels: Mapping[str, str], **values: int) -> None:
        """The outermost frame comes first."""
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

    def _frame(self, name: str) -> int:
        if name not in self._frames:
            frame = self._frames[name] = len(self._frames) + 1
            # pprof prints names to the terminal as they are.
            self.message.function.add(id=frame, name=self.string(text.printable(name)))
            self.message.location.add(id=frame, line=[pb.Line(function_id=frame)])
        return self._frames[name]
