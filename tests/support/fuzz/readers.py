"""Readers for fuzzing. Each is made from valid input, and reads a damaged copy on every call."""

import contextlib
import copy
import gc
import json
import mmap
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random

import numpy as np

import opprof
from opprof.analysis.op_table import GROUPINGS
from opprof.formats.export.chrome import as_chrome
from opprof.formats.export.perfetto import as_perfetto
from opprof.formats.export.pprof import as_pprof
from opprof.formats.report.records import as_csv, as_json, op_records
from opprof.formats.report.table import as_kernel_table, as_table
from opprof.formats.snapshot import file
from opprof.formats.snapshot import messages as snapshot
from opprof.instrument import _native, layout
from opprof.sampler.process import ProcessSampler
from opprof.sampler.segment.mapping import Segment
from tests.support import builders, traces
from tests.support.fuzz import damage

Reader = Callable[[Random], opprof.Profile]

_FIXTURES = Path(__file__).parents[2] / "fixtures"
_WORD_BYTES = 8


def write_every_output(profile: opprof.Profile) -> None:
    for by in GROUPINGS:
        rows = profile.rows(by)
        as_table(profile, rows, by)
        as_csv(records := op_records(profile, rows, by))
    as_json(profile, records)
    if profile.gpu:
        as_kernel_table(profile, profile.kernels)
    for export in (as_chrome, as_perfetto, as_pprof):
        list(export(profile))
    file.parse(snapshot.to_message(profile).SerializeToString(), "written again")


@contextlib.contextmanager
def _recording() -> Iterator[opprof.Run]:
    with opprof.profile(sites=True, memory=True, frameworks=()) as run:
        for _ in range(4):
            with opprof.step(), opprof.range("range"), opprof.op("outer"):
                opprof.op("inner")(opprof.phase("compute")(lambda: None))()
        yield run


def segment(folder: Path) -> Reader:
    with _recording():
        original = np.frombuffer(_native.active_segment() or b"", np.uint64)
        memory = mmap.mmap(-1, original.nbytes)
        words = np.frombuffer(memory, np.uint64)
        used = np.flatnonzero(original)
        words[used] = original[used]
    # Each part is as likely as any other, and words beside used ones stand for unused fields.
    starts = [getattr(layout.Segment, name).offset for name, *_ in layout.Segment._fields_]
    parts = np.split(used, used.searchsorted(np.array(starts) // _WORD_BYTES))
    parts = [part for part in parts if len(part)]
    parts += [start // _WORD_BYTES + np.arange(16) for start in starts]

    def read(random: Random) -> opprof.Profile:
        places = [
            int(random.choice(random.choice(parts).tolist())) + random.choice((0, 0, 0, 1, 2))
            for _ in range(random.randint(1, 4))
        ]
        undamaged = words[places]
        for place in places:
            words[place] = damage.wild_number(random, int(words[place]))
        try:
            sampler = ProcessSampler(Segment(memory), os.getpid())
            sampler.poll(alive=random.random() < 0.5)
            sampler.totals()
            return opprof.Profile((sampler.process(),))
        finally:
            words[places] = undamaged

    return read


def snapshots(folder: Path) -> Reader:
    with _recording() as run:
        pass
    small = (path for path in sorted(_FIXTURES.glob("*.opprof")) if path.stat().st_size < 30_000)
    messages = [snapshot.to_message(each) for each in (run.result(), *map(opprof.load, small))]

    def read(random: Random) -> opprof.Profile:
        message = copy.deepcopy(random.choice(messages))
        for _ in range(changes := random.randint(0, 3)):
            damage.spoil_message(random, message)
        content = message.SerializeToString()
        return _load(folder, content if changes else damage.spoil_bytes(random, content))

    return read


def trace(folder: Path) -> Reader:
    def span(category: str, name: str, ts: float, dur: float, **args: object) -> object:
        place = {"pid": 0, "tid": 7} if "stream" in args else {"pid": 41, "tid": 41}
        return {
            "ph": "X",
            "cat": category,
            "name": name,
            "ts": ts,
            "dur": dur,
            "args": args,
        } | place

    on_gpu = {"device": 0, "stream": 7}
    memory = {"Total Allocated": 512, "Device Type": 1, "Device Id": 0, "Bytes": 512}
    document = {
        "baseTimeNanoseconds": 10**18,
        "distributedInfo": {"rank": 1},
        "deviceProperties": [{"id": 0, "name": "A100"}],
        "traceEvents": [
            span("user_annotation", "step", 1000, 100),
            span("cpu_op", "aten::linear", 1020, 20.5),
            span("cpu_op", "aten::addmm", 1022, 10.25),
            span("cuda_runtime", "cudaLaunchKernel", 1024, 2, correlation=1),
            span("kernel", "gemm", 1029, 30, correlation=1, grid=[8, 4, 1], **on_gpu),
            span("gpu_memcpy", "Memcpy HtoD (Pinned -> Device)", 1005, 4, bytes=4096, **on_gpu),
            {"ph": "i", "name": "[memory]", "pid": 41, "tid": 41, "ts": 1030, "args": memory},
            {"ph": "M", "name": "thread_name", "pid": 41, "tid": 41, "args": {"name": "main"}},
        ],
    }
    return _of_json(folder, document)


def paddle_trace(folder: Path) -> Reader:
    memory = {"place": "Place(gpu:0)", "current_allocated": 512, "current_reserved": 1024}
    place = {"pid": 41, "tid": "41(C++)", "ts": 10**15}
    events = [
        *(event for start in (0, 100) for event in traces.paddle_step(start)),
        {"ph": "i", "name": "[memory]", "args": memory, **place},
        {"ph": "M", "name": "thread_name", "args": {"name": "thread 41:Main(C++)"}, **place},
    ]
    return _of_json(folder, traces.paddle_document(events))


def onnxruntime_profile(folder: Path) -> Reader:
    startup = traces.span("Session", "session_initialization", 5, 700)
    return _of_json(folder, [startup, *traces.onnx_run(1000), *traces.onnx_run(1100)])


def legacy_trace(folder: Path) -> Reader:
    spans = [("block", 0, 50), ("aten::linear", 1, 20.5), ("aten::addmm", 2, 9), ("cudaFree", 3, 1)]
    return _of_json(folder, [traces.legacy_event(*each) for each in spans])


def chrome_export(folder: Path) -> Reader:
    with _recording() as run:
        gc.collect(0)
    processes = (*run.result().processes, builders.gpu_process().expired_until(10_000))
    return _of_json(folder, json.loads(b"".join(as_chrome(opprof.Profile(processes)))))


def _of_json(folder: Path, document: object) -> Reader:
    def read(random: Random) -> opprof.Profile:
        damaged = copy.deepcopy(document)
        for _ in range(changes := random.randint(0, 3)):
            damage.spoil_document(random, damaged)
        content = json.dumps(damaged).encode()
        return _load(folder, content if changes else damage.spoil_bytes(random, content))

    return read


def _load(folder: Path, content: bytes) -> opprof.Profile:
    (path := folder / "damaged").write_bytes(content)
    return opprof.load(path)


READERS: dict[str, Callable[[Path], Reader]] = {
    "segment": segment,
    "snapshot": snapshots,
    "trace": trace,
    "paddle": paddle_trace,
    "onnxruntime": onnxruntime_profile,
    "legacy": legacy_trace,
    "export": chrome_export,
}
