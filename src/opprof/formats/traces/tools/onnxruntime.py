"""ONNX Runtime's profiles. As in a recording, an op is a type of node, and a node is a layer."""

from __future__ import annotations

import re
from dataclasses import replace

from opprof.formats.traces import fields
from opprof.formats.traces.events import SPAN, Event, Events, pack_span
from opprof.formats.traces.tools.reader import Handlers, Metadata, Reader, with_unseen_gpu
from opprof.model.gpu import UNKNOWN, GpuKind
from opprof.model.process import Process
from opprof.model.timeline import Label
from opprof.model.warnings import Warn

_NODE = "_kernel_time"
_RUN = "model_run"
_STARTUP = ("model_loading_uri", "model_loading_array", "session_initialization")
_OWN_ENDINGS = (_NODE, "_fence_before", "_fence_after", "Executor::Execute", _RUN, *_STARTUP)
_COMPUTE, _RUN_RANGE = Label("compute", "phase", ""), Label("InferenceSession.run", "range", "user")
_WITH_SUBGRAPHS = ("If", "Loop", "Scan")
# A node of these providers only launches its work.
_ON_A_GPU = re.compile(r"CUDA|Tensorrt|NvTensorRT|ROCM|MIGraphX|Dml|WebGpu|Js|CANN", re.IGNORECASE)
_COPY = re.compile(r"Memcpy(Host|Device)(?:Array)?To(Host|Device)(?:Array)?")
_DTYPES = {"float": "float32", "double": "float64"}
_MAX_EVENTS = 1_000_000  # after which the profiler records no more, by default


class OnnxRuntimeReader(Reader):
    framework = "onnxruntime"

    def __init__(self, events: Events) -> None:
        super().__init__(events)
        self._count = 0
        self._startup_ns = 0
        self._providers: set[str] = set()
        # The last node's name, thread, start and duration. Its GPU work follows it in the file.
        self._node: tuple[str, bytearray, int, int] | None = None

    @staticmethod
    def recognises(event: Event, metadata: Metadata) -> bool:
        if event.get("cat") == "Kernel":
            return "grid_x" in event["args"] and event.get("pid") == -1
        return event.get("cat") in ("Session", "Node") and event["name"].endswith(_OWN_ENDINGS)

    def by_category(self) -> Handlers:
        return {"Node": self._add_node, "Session": self._add_of_session, "Kernel": self._add_work}

    def end(self, *, nested: bool) -> bool:
        if self._count == _MAX_EVENTS:
            self.events.notes.append(Warn.TRACE_FULL.of(limit=_MAX_EVENTS))
        return nested

    def finish(self, process: Process, metadata: Metadata) -> Process:
        process = replace(process, startup_ns=self._startup_ns)
        if process.gpu:  # the file says which node launched the work, but not when
            process.gpu.events["launch_ns"] = UNKNOWN
        elif any(map(_ON_A_GPU.match, self._providers)):
            remedy = "Only a build of ONNX Runtime with --enable_cuda_profiling records them."
            return with_unseen_gpu(process, self.events, Warn.TRACE_NO_GPU_WORK.of(remedy=remedy))
        return process

    def _add_node(self, event: Event) -> None:
        self._count += 1
        name, events = event["name"], self.events
        if not name.endswith(_NODE):  # a fence, whose time is the executor's
            return
        args, times_ns = event["args"], fields.start_and_duration_ns(event)
        op = events.label(args["op_name"], "op", _op_label)
        spans = events.thread(event.get("pid", 0), event.get("tid", 0))
        place = len(spans) // SPAN.itemsize
        # Times are whole microseconds. Where they are equal, the lower id is the outer span.
        order = 0 if args["op_name"] in _WITH_SUBGRAPHS else self._count
        spans += pack_span(*times_ns, order, op)
        spans += pack_span(*times_ns, order, events.fixed_label(_COMPUTE))
        # Old versions write no name for a node that has none.
        layer = name.removesuffix(_NODE) or args["op_name"]
        events.details.add_node(id(spans), place, layer, _shape(args.get("input_type_shape")))
        self._node = name, spans, *times_ns
        if isinstance(provider := args.get("provider"), str) and len(self._providers) < 100:
            self._providers.add(provider[:100])

    def _add_of_session(self, event: Event) -> None:
        self._count += 1
        if event["name"] == _RUN:
            times_ns = fields.start_and_duration_ns(event)
            spans = self.events.thread(event.get("pid", 0), event.get("tid", 0))
            spans += pack_span(*times_ns, UNKNOWN, self.events.fixed_label(_RUN_RANGE))
        elif event["name"] in _STARTUP:
            self._startup_ns += fields.start_and_duration_ns(event)[1]

    def _add_work(self, event: Event) -> None:
        name, args = event["name"], event.get("args") or {}
        translated = {
            "device": UNKNOWN,
            "stream": args.get("stream"),
            **{each: [args.get(f"{each}_{axis}") for axis in "xyz"] for each in ("grid", "block")},
        }
        if self._node and self._node[0] == args.get("parent_name"):
            _, spans, *times_ns = self._node
            translated["correlation"] = self._count
            self.events.launches[id(spans)] += pack_span(*times_ns, self._count, 0)
        if copy := _COPY.fullmatch(name):
            name = f"Memcpy {copy[1][0]}to{copy[2][0]}"
            del translated["grid"], translated["block"]
        kind: GpuKind = "memcpy" if name.startswith("Memcpy") else "kernel"
        self.events.gpu.add(kind, event | {"name": name, "args": translated})


def _op_label(name: str, _: str) -> Label:
    return Label(name, "op", "onnxruntime")


def _shape(inputs: object) -> str | None:
    """Turns [{"float": [1, 4]}] into "float32[1,4]". Old versions have no shapes."""
    if not isinstance(inputs, list):
        return None
    try:
        tensors = [(dtype, sizes) for tensor in inputs for dtype, sizes in tensor.items()]
        return ", ".join(
            [f"{_DTYPES.get(dtype, dtype)}[{_sizes(each)}]" for dtype, each in tensors]
        )
    except fields.BAD_VALUE:
        return None


def _sizes(sizes: list[object]) -> str:
    return ",".join(
        [str(size if type(size) is int else fields.number(size)) for size in sizes]
    ).replace("None", "?")
