"""paddle.profiler's traces. Ops and phases are named as instrument/adapters/paddle names them."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from opprof.analysis.ranks import LOADER_RANGE
from opprof.analysis.spans.nesting import NONE, Nesting
from opprof.formats.traces import fields
from opprof.formats.traces.events import SPAN, Event, Events, Identifier, identifier, pack_span
from opprof.formats.traces.nodes import OpKinds, lie_within
from opprof.formats.traces.settling import settled_starts_ns
from opprof.formats.traces.tools.reader import Handlers, Metadata, Reader, with_unseen_gpu
from opprof.model.gpu import UNKNOWN, GpuKind
from opprof.model.process import Process
from opprof.model.timeline import Label
from opprof.model.warnings import Warn

# Each thread has a lane for the events of Python, and one for those of C++.
_LANES = ("(C++)", "(Python)")
_THREAD_NAME = re.compile(r"thread \d+:(.*)\((?:C\+\+|Python)\)", re.DOTALL)
_PLACE = re.compile(r"Place\((\w+)(?::(\d{1,4}))?\)")
_OP = re.compile(r"(?:pd_op|onednn_op)\.(.*)|(.*) dygraph", re.DOTALL)
_NODE = re.compile(r"(\w+)GradNode(?:Final|Compat)?")
_WORD_START = re.compile(r"(?<=[^_])(?=[A-Z])")
_PYTHON_NODE = "GradNodePyLayer"
# These run the ops of a subgraph, or wait for the threads that do, so they are ranges.
_SUBGRAPHS = {
    **{name: name for name in ("while", "if", "pylayer", "run_program")},
    **dict.fromkeys(("Global_Dy2StGradNode", "Global_GradNodeRunProgram"), "run_program_grad"),
    "conditional_block": "if",
}
_HOST_CATEGORIES = (
    *("Operator", "OperatorInner", "DygraphKernelLaunch", "StaticKernelLaunch", "UserDefined"),
    *("ProfileStep", "Dataloader", "Backward", "Optimization", "Communication", "PythonOp"),
    "PythonUserDefined",
)
_RANGES_OF_CPP = ("StandaloneExecutor::run",)
_MICROSECOND_NS = 1000
_FLOAT_BITS = 23  # "start_time" has gone through a float32
_MAX_FINE_NS = _MICROSECOND_NS << _FLOAT_BITS  # after which "ts" is the finer


class PaddleReader(Reader):
    framework = "paddle"
    lost_by_a_cut = (
        " The profiler writes each thread's outer events first, so ops and phases may be missing "
        "for any part of the run."
    )
    gpu_remedy = "Profile with ProfilerTarget.GPU."

    def __init__(self, events: Events) -> None:
        super().__init__(events)
        events.details.has_classes_only = True
        self._origins_ns: dict[Identifier, int] = {}  # by pid; see _times_ns
        self._has_gpu_memory = False

    @staticmethod
    def recognises(event: Event, metadata: Metadata) -> bool:
        if event.get("ph") == "X" and "correlation id" in (event.get("args") or ()):
            return "cname" in event
        tid = event.get("tid")
        return isinstance(tid, str) and tid.endswith(_LANES)

    def by_category(self) -> Handlers:
        return {
            **dict.fromkeys(_HOST_CATEGORIES, self._add_span),
            "CudaRuntime": self._add_span,
            "Forward": self._add_layer_call,
            "Kernel": partial(self._add_work, "kernel"),
            "Memcpy": partial(self._add_work, "memcpy"),
            "Memset": partial(self._add_work, "memset"),
        }

    def by_type(self) -> Handlers:
        return super().by_type() | {"M": self._add_name, "i": self._add_memory}

    def end(self, *, nested: bool) -> bool:
        kinds = np.array([label.kind for label in self.events.labels], np.str_)
        is_op, is_phase, is_range = kinds == "op", kinds == "phase", kinds == "range"
        for pid, threads in self.events.spans.items():
            for packed in threads.values():
                spans = np.frombuffer(packed, SPAN)
                order = np.flatnonzero(~is_range[spans["label"]])
                # Of spans that start together, the file has the outer or the earlier one first.
                order = order[spans["start_ns"][order].argsort(kind="stable")]
                starts_ns, labels = spans["start_ns"][order], spans["label"][order]
                errors_ns = np.full(len(order), _MICROSECOND_NS)
                if pid in self._origins_ns:
                    since_first_ns = (starts_ns - self._origins_ns[pid]).clip(0, _MAX_FINE_NS)
                    errors_ns = (since_first_ns >> _FLOAT_BITS) + 2
                spans["start_ns"][order] = settled_starts_ns(
                    starts_ns,
                    spans["duration_ns"][order],
                    errors_ns,
                    is_op[labels],
                    is_phase[labels],
                )
        return nested

    def choose_rows(
        self,
        ops: NDArray[np.void],
        kinds: OpKinds,
        records_graph: NDArray[np.bool_],
        *,
        nested: bool,
    ) -> NDArray[np.bool_]:
        labels = ops["label"]
        if not nested:
            hides = np.array([not each.startswith(_PYTHON_NODE) for each in kinds.names], np.bool_)
            return ~lie_within(ops, hides[labels])
        # In a dynamic graph a legacy op has two events, one within the other.
        parents = Nesting(ops["start_ns"], ops["start_ns"] + ops["duration_ns"]).parents
        has_row: NDArray[np.bool_] = (parents == NONE) | (labels[parents] != labels)
        return has_row

    def finish(self, process: Process, metadata: Metadata) -> Process:
        process = replace(process, command=())  # its name for a process only repeats the pid
        # A build for GPUs lists them, and runs its ops there unless it is told otherwise.
        if not self.events.gpu.works and (self._has_gpu_memory or metadata.get("deviceProperties")):
            warning = Warn.TRACE_NO_GPU_WORK.of(remedy=self.gpu_remedy)
            return with_unseen_gpu(process, self.events, warning)
        return process

    def _add_span(self, event: Event) -> None:
        label = self.events.optional_label(_name(event), event["cat"], _label)
        if label is not None:
            correlation = (event.get("args") or {}).get("correlation id")
            times_ns = self._times_ns(event, event.get("pid", 0))
            spans = self._thread(event)
            spans += pack_span(*times_ns, fields.integer(correlation, 2**63, UNKNOWN), label)

    def _add_layer_call(self, event: Event) -> None:
        name, times_ns = _name(event), self._times_ns(event, event.get("pid", 0))
        self.events.details.add_layer_call(id(self._thread(event)), name, *times_ns)

    def _add_work(self, kind: GpuKind, event: Event) -> None:
        name, args = _name(event), event.get("args") or {}
        if kind == "memcpy":
            name = name.replace("MEMCPY_", "Memcpy ")
        translated = {"name": name, "args": args | {"correlation": args.get("correlation id")}}
        # Its pid is a device. It follows the events of the process that launched it.
        times_ns = self._times_ns(event, next(reversed(self._origins_ns), 0))
        self.events.gpu.add(kind, event | translated, times_ns)

    def _add_memory(self, event: Event) -> None:
        if event.get("name") == "[memory]" and (place := _PLACE.match(event["args"]["place"])):
            device = None if place[2] is None else int(place[2])
            self._has_gpu_memory |= device is not None
            title = "" if device is not None or place[1] == "cpu" else f" ({place[1][:32]})"
            add = partial(self.events.counters.add, event, unit="bytes", device=device)
            add(f"Allocated{title}", event["args"]["current_allocated"])
            if device is not None:
                add("Reserved", event["args"]["current_reserved"])

    def _add_name(self, event: Event) -> None:
        if event.get("name") == "thread_name":
            found = _THREAD_NAME.fullmatch(event["args"]["name"])
            if found and found[1]:
                self.events.add_name(event | {"tid": _tid(event), "args": {"name": found[1]}})

    def _thread(self, event: Event) -> bytearray:
        return self.events.thread(event.get("pid", 0), _tid(event))

    def _times_ns(self, event: Event, pid: object) -> tuple[int, int]:
        """Returns the start and the duration.

        "ts" has whole microseconds. The argument "start_time" counts from the first event of the
        process, and is finer for the first seconds.
        """
        rounded_ns, duration_ns = fields.start_and_duration_ns(event)
        try:
            since_first_ns = fields.nanoseconds(event["args"]["start_time"].removesuffix(" us"))
        except fields.BAD_VALUE:
            return rounded_ns, duration_ns
        if not 0 <= since_first_ns < _MAX_FINE_NS:
            return rounded_ns, duration_ns
        key = pid if type(pid) is int else identifier(pid)
        start_ns = self._origins_ns.setdefault(key, rounded_ns - since_first_ns) + since_first_ns
        # They disagree by more in a file that was joined from several.
        agrees = abs(start_ns - rounded_ns) < 3 * _MICROSECOND_NS
        return start_ns if agrees else rounded_ns, duration_ns


def _tid(event: Event) -> object:
    tid = event.get("tid", 0)
    return tid.partition("(")[0] if isinstance(tid, str) else tid


def _name(event: Event) -> str:
    """Removes the duration from a name such as "matmul dygraph[5.639 ms]"."""
    name: str = event["name"]
    if event["cat"] == "ProfileStep":
        return "ProfileStep"  # without its number, as there can be more steps than names
    return name.rpartition("[")[0] if name.endswith((" us]", " ms]")) else name


def _label(name: str, category: str) -> Label | None:
    """Returns None for Paddle's housekeeping, whose time stays in `other` or between ops."""
    if category == "Operator":
        return _op_label(name)
    if category == "CudaRuntime":
        return Label(name, "call", "")
    if category == "Dataloader":
        return Label(f"{LOADER_RANGE}#{name}", "range", "user")
    is_inner = category == "OperatorInner"
    if category.endswith("KernelLaunch") or (is_inner and name.endswith(("compute", " launch"))):
        return Label("compute", "phase", "")
    if is_inner and (name.endswith(" infer_meta") or name == "infer_shape"):
        return Label("infershape", "phase", "")
    if category == "UserDefined" and name.endswith("::infermeta"):
        return Label("infershape", "phase", "")
    if is_inner or (category == "UserDefined" and name not in _RANGES_OF_CPP):
        return None
    return Label(name, "range", "user")


def _op_label(name: str) -> Label:
    if found := _OP.fullmatch(name):
        return Label(found[1] or found[2] or name, "op", "paddle")
    if subgraph := _SUBGRAPHS.get(name.removesuffix("_instruction")):
        return Label(subgraph, "range", "user")
    if name.startswith("Global_"):
        name = name.removeprefix("Global_")
        if node := _NODE.fullmatch(name):
            name = f"{_WORD_START.sub('_', node[1]).lower()}_grad"
    return Label(name, "op", "paddle")
