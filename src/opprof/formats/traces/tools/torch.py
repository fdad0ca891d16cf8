"""torch.profiler's traces, and those of the profiler before it."""

from __future__ import annotations

import re
from functools import partial

import numpy as np
from numpy.typing import NDArray

from opprof.formats.traces import fields
from opprof.formats.traces.events import SPAN, Event, Events, pack_span
from opprof.formats.traces.nodes import OpKinds
from opprof.formats.traces.tools.reader import Handlers, Metadata, Reader, ignore, with_unseen_gpu
from opprof.model.gpu import UNKNOWN
from opprof.model.process import Process
from opprof.model.timeline import Label, SpanKind
from opprof.model.warnings import Warn

_CALL_CATEGORIES = ("cuda_runtime", "cuda_driver", "Runtime", "xpu_runtime", "xpu_driver", "hpu_op")
_REDUNDANT_CATEGORIES = (
    *("gpu_user_annotation", "cuda_sync", "cuda_event", "xpu_sync"),
    *("Trace", "overhead"),
)
_OWN_CATEGORIES = (
    *("cpu_op", "user_annotation", "python_function", "gpu_user_annotation", "gpu_memcpy"),
    *("gpu_memset", "cuda_runtime", "cuda_sync", "cuda_profiler_range", "mtia_ccp_events"),
)
# Other tools use these too, so it takes one of torch's arguments or its "schemaVersion" to tell.
_COMMON_CATEGORY = re.compile(
    r"Operator|[Kk]ernel|Memcpy|Memset|Runtime|Trace|overhead|hpu_op|\w+_(runtime|driver|sync|event)"
)
_FRAMEWORKS = {"op": "torch", "range": "user", "call": ""}
# torch's own ranges, which traces from before `user_annotation` list among the ops.
_OLD_RANGE = re.compile(r"(ProfilerStep|Optimizer\.\w+|enumerate\(DataLoader\))#")

_LEGACY_CPU, _LEGACY_GPU = "CPU functions", "CUDA functions"
_LEGACY_OP = re.compile(r"[\w.]+::|\w+Backward\d*(_copy)?$|(detach_?|record_param_comms)$")
_LEGACY_CALL = re.compile(r"(cuda|cu|hip)[A-Z]\w+$")


class TorchReader(Reader):
    framework = "torch"
    lost_by_a_cut = (
        " The profiler writes GPU work last, so that may be missing for any part of the run."
    )
    gpu_remedy = "Profile with ProfilerActivity.CUDA, and without kernel metrics."

    @staticmethod
    def recognises(event: Event, metadata: Metadata) -> bool:
        if (category := event.get("cat")) in _OWN_CATEGORIES:
            return True
        if not _COMMON_CATEGORY.fullmatch(str(category)):
            return False
        has_ids = not {"correlation", "External id"}.isdisjoint(event.get("args") or ())
        return has_ids or is_torch_schema(metadata) or event.get("pid") in ("Spans", "Traces")

    def by_category(self) -> Handlers:
        gpu = self.events.gpu
        return {
            "cpu_op": partial(self._add_span, "op"),
            "Operator": self._add_old_op,
            "user_annotation": partial(self._add_span, "range"),
            **dict.fromkeys(_CALL_CATEGORIES, self._add_call),
            "python_function": self._add_python_call,
            "mtia_runtime": self._add_mtia_call,
            "mtia_ccp_events": gpu.add_from_mtia,
            **dict.fromkeys(("kernel", "Kernel"), partial(gpu.add, "kernel")),
            **dict.fromkeys(("gpu_memcpy", "Memcpy"), partial(gpu.add, "memcpy")),
            **dict.fromkeys(("gpu_memset", "Memset"), partial(gpu.add, "memset")),
            "cuda_profiler_range": self.events.counters.add_kernel_metrics,
            **dict.fromkeys(_REDUNDANT_CATEGORIES, ignore),
        }

    def add_unlisted(self, event: Event) -> None:
        # Each vendor's build of the profiler has a category such as "mlu_runtime" for its calls.
        if str(event.get("cat")).endswith(("_runtime", "_driver")):
            self._add_call(event)
        else:
            self.events.skip(event)

    def choose_rows(
        self,
        ops: NDArray[np.void],
        kinds: OpKinds,
        records_graph: NDArray[np.bool_],
        *,
        nested: bool,
    ) -> NDArray[np.bool_]:
        return np.ones(len(ops), np.bool_) if nested else kinds.choose_rows(ops, records_graph)

    def _add_old_op(self, event: Event) -> None:
        if "cname" in event:  # Paddle's, in a file that was merged from both tools' traces
            self.events.skip(event)
        else:
            self._add_span("op", event)

    def _add_mtia_call(self, event: Event) -> None:
        # The device's own side of a synchronisation is listed here too, with the device for a pid.
        if event.get("pid", 0) != (event.get("args") or {}).get("device"):
            self._add_call(event)

    def _add_call(self, event: Event) -> None:
        self._add_span("call", event, "correlation")
        if "size" in (args := event.get("args") or {}):
            self.events.gpu.add_size_of_launch(args)

    def _add_span(self, kind: SpanKind, event: Event, id_key: str = "External id") -> None:
        events = self.events
        start_ns, duration_ns = fields.start_and_duration_ns(event)
        args, name = event.get("args") or {}, event["name"]
        label = events.label(name, kind, _label)
        spans = events.thread(event.get("pid", 0), event.get("tid", 0))
        span_id = fields.integer(args.get(id_key), 2**63, UNKNOWN)
        spans += pack_span(start_ns, duration_ns, span_id, label)
        if kind == "op":
            events.details.add_op(id(spans), len(spans) // SPAN.itemsize - 1, name, args)
        if args.get("finished") is False:
            events.unfinished += 1

    def _add_python_call(self, event: Event) -> None:
        if (layer := self.events.details.layer_called_by(event)) is not None:
            spans = self.events.thread(event.get("pid", 0), event.get("tid", 0))
            times_ns = fields.start_and_duration_ns(event)
            self.events.details.add_layer_call(id(spans), layer, *times_ns)


class LegacyTorchReader(TorchReader):
    """Its events have no category, so only a name tells an op from a range."""

    lost_by_a_cut = ""

    def __init__(self, events: Events) -> None:
        super().__init__(events)
        self._has_used_gpu = False

    @staticmethod
    def recognises(event: Event, metadata: Metadata) -> bool:
        return event.get("pid") in (_LEGACY_CPU, _LEGACY_GPU)

    def by_category(self) -> Handlers:
        return {}

    def by_type(self) -> Handlers:
        return super().by_type() | {"s": self._note_gpu}

    def add_unlisted(self, event: Event) -> None:
        events, pid = self.events, event.get("pid")
        if pid == _LEGACY_GPU:
            # These are the times between two CUDA events around an op, and not those of kernels.
            self._note_gpu(event)
        elif pid != _LEGACY_CPU:
            events.skip(event)
        elif event["name"] != "[memory]":
            start_ns, duration_ns = fields.start_and_duration_ns(event)
            label = events.label(event["name"], "", _legacy_label)
            spans = events.thread("", event.get("tid", 0))
            spans += pack_span(start_ns, duration_ns, UNKNOWN, label)

    def finish(self, process: Process, metadata: Metadata) -> Process:
        if not (self._has_used_gpu or any(each.kind == "call" for each in self.events.labels)):
            return process
        warning = Warn.TRACE_NO_GPU_WORK.of(remedy="Use torch.profiler with ProfilerActivity.CUDA.")
        return with_unseen_gpu(process, self.events, warning)

    def _note_gpu(self, event: Event) -> None:
        self._has_used_gpu = True


def is_torch_schema(metadata: Metadata) -> bool:
    """Paddle's version has three parts."""
    return fields.number(metadata.get("schemaVersion")) is not None


def _label(name: str, listed_as: SpanKind) -> Label:
    kind = "range" if listed_as == "op" and _OLD_RANGE.match(name) else listed_as
    return Label(name, kind, _FRAMEWORKS[kind])


def _legacy_label(name: str, _: str) -> Label:
    if _LEGACY_CALL.match(name):
        return _label(name, "call")
    return _label(name, "op" if _LEGACY_OP.match(name) else "range")
