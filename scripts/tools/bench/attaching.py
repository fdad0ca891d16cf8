"""How soon `opprof top --pid` shows ops, and how fast the process runs once it has left.

Four identical processes take turns. The first is attached to. The second only starts a thread that
ends at once, as attaching does: from then on the C library locks where it did not. The third shows
what noise alone does, and the last is the baseline.
"""

import contextlib
import fcntl
import os
import random
import select
import statistics
import struct
import subprocess
import sys
import termios
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tools.bench.figure import Figure, mean_ratio

_SETS, _ATTACHES, _ROUNDS = 5, 2, 30
_TIMEOUT_S = 30

Worker = subprocess.Popen[bytes]


class Workload(NamedTuple):
    name: str
    steps: int
    an_op: bytes


WORKLOADS = {
    "torch": Workload("tiny_mlp", 2, b"aten::linear"),
    "paddle": Workload("paddle_dynamic", 10, b"matmul"),
}


def measure(framework: str) -> Iterator[Figure]:
    workload = WORKLOADS[framework]
    waits_s, changes = [], []
    for _ in range(_SETS):
        with _workers(workload) as workers:
            before = _relative_times(workers)
            waits_s += [_attach(workers[0], workload.an_op) for _ in range(_ATTACHES)]
            _block(workers[1], b"thread\n")
            after = _relative_times(workers)
        changes.append([late / early for late, early in zip(after, before, strict=True)])
    attached, threaded, untouched = zip(*changes, strict=True)
    yield Figure("until ops are on screen, median", statistics.median(waits_s), " s", decimals=2)
    yield Figure(f"the longest of {len(waits_s)}", max(waits_s), " s", at_most=2, decimals=2)
    yield mean_ratio("after detaching, against before", attached)
    yield mean_ratio("after one thread, with no opprof", threaded)
    yield mean_ratio("never attached to (control)", untouched)


@contextlib.contextmanager
def _workers(workload: Workload) -> Iterator[list[Worker]]:
    command = [sys.executable, "-m", "tools.bench.worker", workload.name, str(workload.steps)]
    pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
    with contextlib.ExitStack() as stack:
        yield [
            stack.enter_context(
                subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=nowhere, bufsize=0)
            )
            for _ in range(4)
        ]


def _relative_times(workers: Sequence[Worker]) -> list[float]:
    """Returns each worker's time relative to that of the last worker, which is left out."""
    rounds = [
        {worker: _block(worker) for worker in random.sample(workers, len(workers))}
        for _ in range(_ROUNDS)
    ]
    return [
        statistics.median(times[worker] / times[workers[-1]] for times in rounds)
        for worker in workers[:-1]
    ]


def _block(worker: Worker, request: bytes = b"\n") -> int:
    assert worker.stdin is not None and worker.stdout is not None
    worker.stdin.write(request)
    return int(worker.stdout.readline())


def _attach(worker: Worker, an_op: bytes) -> float:
    """Keeps the worker busy while a screen comes and goes. Returns the seconds until ops showed."""
    master, slave = os.openpty()
    fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", 50, 160, 0, 0))
    top = ["setsid", "--ctty", sys.executable, "-m", "opprof", "top", "--pid", str(worker.pid)]
    environment = os.environ | {"TERM": "xterm-256color"}
    began, shown, waited_s = time.monotonic(), b"", 0.0
    with subprocess.Popen(top, stdin=slave, stdout=slave, stderr=slave, env=environment) as viewer:
        while viewer.poll() is None:
            _block(worker)
            while select.select([master], [], [], 0)[0]:
                shown += os.read(master, 1 << 16)
            if an_op in shown and not waited_s:
                waited_s = time.monotonic() - began
                os.write(master, b"q")
            if time.monotonic() - began > _TIMEOUT_S:
                viewer.kill()
    os.close(master)
    os.close(slave)
    if viewer.returncode or not waited_s:
        raise RuntimeError(f"opprof top showed no ops:\n{shown[-2000:]!r}")
    return waited_s
