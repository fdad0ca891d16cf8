"""Profiles with chosen figures, for testing what is derived from them."""

from typing import NamedTuple

import numpy as np

from opprof.analysis.gpu.attribution import LAUNCH, attribute
from opprof.analysis.profile import Profile
from opprof.model.counters import CounterSeries
from opprof.model.gpu import HOST, UNKNOWN, Work, blank_gpu_events
from opprof.model.histogram import Histogram
from opprof.model.keys import OpKey, OpName, RangeKey
from opprof.model.memory import Level, Memory, Period, TensorBytes, TensorKey, Tensors
from opprof.model.process import Process
from opprof.model.timeline import EVENT, Label, Timeline
from opprof.model.totals import Timing, Totals

AWKWARD_NAMES = (
    'quote"s, and commas',
    "line\nbreak",
    "\x1b[31mescape",
    "[/markup] [bold]",
    "=1+1",
    "矩阵乘法",
    "bad\\xff",
)


def timing(durations):
    return Timing(len(durations), sum(durations), min(durations), max(durations))


def totals(durations, **shares):
    """Each named phase takes its share of every call; the rest is `other`."""
    phases = {name: [int(ns * share) for ns in durations] for name, share in shares.items()}
    phases["other"] = [
        whole - sum(parts) for whole, *parts in zip(durations, *phases.values(), strict=True)
    ]
    return Totals(
        timing(durations),
        {name: timing(parts) for name, parts in phases.items()},
        Histogram.of_latencies(np.array(durations)),
    )


def process(ops, **fields):
    """`ops` is keyed by OpKey, or by a plain name for a mark on the first thread."""
    keyed = {
        OpKey(OpName(key, "user"), 0) if isinstance(key, str) else key: value
        for key, value in ops.items()
    }
    defaults = {
        "id": "one",
        "pid": 41,
        "host": "a",
        "command": ("python", "infer.py"),
        "threads": (41, 42),
        "end_ns": 10**9,
    }
    return Process(ops=keyed, **defaults | fields)


def profile(ops, **fields):
    return Profile((process(ops, **fields),))


def levels(megabytes, reserved=None):
    """Spreads the sizes over one second, with ten steps between each two."""
    sizes = [round(each * 10**6) for each in megabytes]
    return tuple(
        Level(10**9 * at // len(sizes), 10 * at, size, size, reserved or size)
        for at, size in enumerate(sizes)
    )


def tensors(megabytes, line="/app/train.py:7", **fields):
    """The line keeps these sizes, and line 3 has 5 MB that stay as they are."""
    series = levels(megabytes)
    kept = TensorKey(None, line, "blocks.0")
    weights = TensorKey(None, "/app/train.py:3", None)
    sizes = tuple(each.low_bytes for each in series)
    return Tensors(
        start_ns=0,
        groups={
            kept: TensorBytes(sizes[-1], max(sizes)),
            weights: TensorBytes(5 * 10**6, 5 * 10**6),
        },
        periods=(*(Period(*each[:2]) for each in series), Period(10**9, 10 * len(series))),
        floors={kept: sizes, weights: (5 * 10**6,) * len(sizes)},
        source_lines={kept.line: "losses[step] = model(x)  # [bold]"},
        **fields,
    )


def memory(**fields):
    """A leak of 1 MB a step and 400 MB a second, with 48 GB left."""
    leaking = {
        "rss_bytes": 700 * 10**6,
        "peak_rss_bytes": 710 * 10**6,
        "held": levels(range(200, 600, 10)),
        "available_bytes": 48 * 10**9,
        "limit": "cgroup",
        "tensors": tensors(range(0, 400, 10)),
    }
    return Memory(**leaking | fields)


class Span(NamedTuple):
    """One call on a CPU thread. Its depth is worked out."""

    name: str
    start_ns: int
    duration_ns: int
    kind: str = "op"
    thread: int = 0


class OnGpu(NamedTuple):
    """A kernel, copy or memset. Its op and range are the spans around `launch_ns` on `thread`."""

    name: str
    start_ns: int
    duration_ns: int
    launch_ns: int = UNKNOWN
    thread: int = 0
    kind: str = "kernel"
    direction: str = ""
    device: int = 0
    stream: int = 7
    bytes: int = UNKNOWN
    source: int = UNKNOWN
    destination: int = UNKNOWN
    grid: tuple = (UNKNOWN,) * 3
    block: tuple = (UNKNOWN,) * 3


def timeline(spans, missing=()):
    def label(span):
        return Label(span.name, span.kind, {"op": "torch", "range": "user"}.get(span.kind, ""))

    def depth(index, span):
        return sum(
            (other.thread, other.kind == "range") == (span.thread, span.kind == "range")
            and other.start_ns + other.duration_ns >= span.start_ns + span.duration_ns
            for other in ordered[:index]
        )

    ordered = sorted(spans, key=lambda span: (span.start_ns, -span.duration_ns))
    labels = tuple(dict.fromkeys(map(label, ordered)))
    rows = [
        (span.start_ns, span.duration_ns, labels.index(label(span)), span.thread, depth(i, span))
        for i, span in enumerate(ordered)
    ]
    return Timeline(labels, np.array(rows, EVENT), tuple(missing))


def gpu(work, cpu_timeline):
    works = tuple(dict.fromkeys(Work(each.name, each.kind, each.direction) for each in work))
    events = blank_gpu_events(len(work))
    for index, each in enumerate(work):
        events["work"][index] = works.index(Work(each.name, each.kind, each.direction))
        for column in set(OnGpu._fields) & set(events.dtype.names):
            events[column][index] = getattr(each, column)
    launches = [
        (each.launch_ns, 0, index, each.thread)
        for index, each in enumerate(work)
        if each.launch_ns != UNKNOWN
    ]
    return attribute(events, works, np.arange(len(work)), np.array(launches, LAUNCH), cpu_timeline)


def traced_process(spans, work=None, missing=(), **fields):
    """A process with a timeline of `Span`s and, unless `work` is None, a GPU with those `OnGpu`s.

    Its ops and ranges have totals to match, except that an op's Self includes its children.
    """
    cpu = timeline(spans, missing)
    ops, ranges = {}, {}
    for span in spans:
        around = [
            other
            for other in spans
            if (other.kind, other.thread) == ("range", span.thread)
            and other.start_ns <= span.start_ns < other.start_ns + other.duration_ns
        ]
        within = min(around, key=lambda other: other.duration_ns).name if around else None
        if span.kind == "op":
            key = OpKey(OpName(span.name, "torch"), span.thread, within)
            ops.setdefault(key, []).append(span.duration_ns)
        elif span.kind == "range":
            ranges.setdefault(RangeKey(span.name, span.thread), []).append(span.duration_ns)
    made = {
        "ranges": {key: Totals.of(np.array(each)) for key, each in ranges.items()},
        "timeline": cpu,
        "gpu": None if work is None else gpu(work, cpu),
        "end_ns": max(each.start_ns + each.duration_ns for each in (*spans, *(work or ()))),
    }
    return process({key: totals(each) for key, each in ops.items()}, **made | fields)


def gpu_process(**fields):
    """A step that uploads a batch, runs two kernels, and copies the result to another GPU."""
    spans = [
        Span("step", 0, 100_000, "range"),
        Span("aten::to", 1_000, 9_000),
        Span("cudaMemcpyAsync", 2_000, 7_000, "call"),
        Span("aten::linear", 20_000, 10_000),
        Span("cudaLaunchKernel", 24_000, 4_000, "call"),
        Span("aten::relu", 32_000, 6_000),
        Span("cudaLaunchKernel", 33_000, 4_000, "call"),
        Span("aten::copy_", 70_000, 5_000, thread=1),
    ]
    upload = {"kind": "memcpy", "direction": "HtoD", "source": HOST, "destination": 0}
    peer = {"kind": "memcpy", "direction": "PtoP", "source": 0, "destination": 1}
    work = [
        OnGpu("Memcpy HtoD", 4_000, 4_000, 2_000, stream=20, bytes=40_000, **upload),
        OnGpu("gemm", 29_000, 30_000, 24_000, grid=(8, 4, 1), block=(128, 1, 1)),
        OnGpu("relu", 59_000, 2_000, 33_000, grid=(64, 1, 1), block=(256, 1, 1)),
        OnGpu("Memcpy PtoP", 76_000, 3_000, 71_000, 1, stream=20, bytes=90_000, **peer),
        OnGpu("Memset", 90_000, 1_000, kind="memset", device=1, bytes=512),
    ]
    allocated = CounterSeries(
        "Allocated", np.array([1_500, 21_000]), np.array([40e3, 130e3]), "bytes", device=0
    )
    named = {
        "counters": (allocated,),
        "device_names": {0: "NVIDIA A100", 1: "NVIDIA A100"},
        "thread_names": {0: "python", 1: "pt_autograd_0"},
    }
    return traced_process(spans, work, **named | fields)


def two_hosts():
    """Two ranks with one pid. The second has awkward names, overlaps, and a clock 1 ms ahead."""
    spans = [Span(name, 1_000 * (n + 1), 500) for n, name in enumerate(AWKWARD_NAMES)]
    spans += [Span("early", 0, 1_200, "range"), Span("late", 1_100, 50_000, "range")]
    work = [
        OnGpu(span.name, span.start_ns + 300, 1_500, span.start_ns + 100) for span in spans[:-2]
    ]
    awkward = traced_process(spans, work, id="two", host="b", rank=1, wall_offset_ns=10**6)
    return Profile((gpu_process(rank=0), awkward))
