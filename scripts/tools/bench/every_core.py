"""What a model that uses every core pays for a profiler, in its mean step and in its p99.

Whenever opprof's own process runs, it takes a core from the model. So it must run during the
measured steps and not during the reference's. A measured process takes long turns, and an
unprofiled one short turns in between, for which opprof is stopped. What opprof had to put off
then falls into the measured turn, so its cost is counted up to a quarter too high.
"""

import contextlib
import random
import socket
import statistics
import sys
import tempfile
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import psutil

import opprof
from tools.bench.figure import Figure, mean_ratio
from tools.bench.overhead import estimate_error
from tools.bench.terminal import Terminal, frozen, observer_cpu_s, opprof_command

_CONTROL, _PEER = "no profiler again (control)", "torch.profiler"
_RECORD, _TOP = "opprof record", "opprof top"
_SETS = 4
_TURN_S, _REFERENCE_TURN_S = 0.4, 0.1
_WARMUP_S, _MEASURED_S = 15, 20
# OpenMP's threads spin for a while after their last op, and caches are cold after another's turn.
_SETTLING_S = 0.02


class _Worker:
    def __init__(
        self, connection: socket.socket, process: psutil.Process, command: list[str]
    ) -> None:
        self._file = connection.makefile("rw")
        self.process, self.command = process, command

    def steps_ns(self, duration_s: float, *, is_profiled: bool = False) -> list[int]:
        print(duration_s, int(is_profiled), file=self._file, flush=True)
        return [int(each) for each in self._file.readline().split()]


class _Result(NamedTuple):
    mean: float
    p99: float
    step_ms: float
    share_of_a_core: float | None
    estimate: float | None


def measure() -> Iterator[Figure]:
    modes = [_RECORD, _TOP, _PEER, _CONTROL]
    results: dict[str, list[_Result]] = {mode: [] for mode in modes}
    with _worker([], Terminal()) as reference:
        for _ in range(_SETS):
            for mode in random.sample(modes, len(modes)):
                results[mode].append(_measure_mode(mode, reference))
    yield Figure(
        "no profiler, a step", statistics.mean(r.step_ms for r in results[_CONTROL]), " ms"
    )
    for mode, sets in results.items():
        is_ours = mode in (_RECORD, _TOP)
        yield (mean := mean_ratio(mode, [r.mean for r in sets], 1.03 if is_ours else None))
        yield mean_ratio("  p99", [r.p99 for r in sets], 1.15 if is_ours else None)
        if shares := [r.share_of_a_core for r in sets if r.share_of_a_core is not None]:
            yield Figure("  its own process", statistics.mean(shares) * 100, "%", "of a core")
        if estimates := [r.estimate for r in sets if r.estimate is not None]:
            yield estimate_error(statistics.mean(estimates), mean.value)


def _measure_mode(mode: str, reference: _Worker) -> _Result:
    with tempfile.TemporaryDirectory() as folder:
        output = f"{folder}/run.opprof"
        prefix = {
            _RECORD: opprof_command("record", "-o", output, "--"),
            _TOP: opprof_command("top", "--"),
        }.get(mode, [])
        with _worker(prefix, terminal := Terminal()) as worker:
            worker.steps_ns(_WARMUP_S if prefix else 1)
            # Only these first steps have no gaps between them, as a user's program has none.
            overhead = opprof.load(output).overhead if mode == _RECORD else None
            before_s = observer_cpu_s(worker.process, worker.command)
            own_ns, reference_ns = _take_turns(worker, reference, mode)
            used_s = observer_cpu_s(worker.process, worker.command) - before_s
    if mode == _TOP and not any(b"aten::linear" in chunk for _, chunk in terminal.chunks):
        raise RuntimeError("the screen showed no ops")
    return _Result(
        mean=float(np.mean(own_ns) / np.mean(reference_ns)),
        p99=float(np.percentile(own_ns, 99) / np.percentile(reference_ns, 99)),
        step_ms=float(np.mean(reference_ns)) / 1e6,
        share_of_a_core=used_s / (sum(own_ns) / 1e9) if prefix else None,
        estimate=None if overhead is None else 1 + overhead,
    )


def _take_turns(worker: _Worker, reference: _Worker, mode: str) -> tuple[list[int], list[int]]:
    own_ns: list[int] = []
    reference_ns: list[int] = []
    while sum(own_ns) < _MEASURED_S * 1e9:
        with frozen(worker.process.pid) if mode in (_RECORD, _TOP) else contextlib.nullcontext():
            reference.steps_ns(_SETTLING_S)
            reference_ns += reference.steps_ns(_REFERENCE_TURN_S)
            worker.steps_ns(_SETTLING_S)
        own_ns += worker.steps_ns(_TURN_S, is_profiled=mode == _PEER)
    return own_ns, reference_ns


@contextlib.contextmanager
def _worker(prefix: list[str], terminal: Terminal) -> Iterator[_Worker]:
    ours, theirs = socket.socketpair()
    command = [sys.executable, "-m", "tools.bench.encoder", str(theirs.fileno())]
    with ours, terminal.running([*prefix, *command], [theirs.fileno()]) as process:
        theirs.close()
        yield _Worker(ours, process, command)
