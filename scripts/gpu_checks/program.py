"""The program that is checked. It does what each line of requests names, and answers in JSON.

One process serves many checks, because starting a framework on a GPU takes most of the time.
"""

import contextlib
import faulthandler
import importlib
import json
import sys
import time
from collections.abc import Callable, Iterator

import opprof
from gpu_checks.backend import Backend, Step

REPEATS, GRAPH_NODES = 50, 10
PATIENCE_S = 90
# A block spans several of the collector's flushes, or a median would leave their cost out.
WARMING_LAUNCHES, BLOCK_LAUNCHES = 100, 50_000
_LAUNCHES_UNDER_PEER = 5000  # it is slow to hand over its events
_LOAD_S = 1.5


class Program:
    def __init__(self, work: Backend) -> None:
        self._work = work
        for step in (work.mixed, work.tiny, work.large_matmul, work.large_copy, work.round_trip):
            step()
        self._replay = work.capture(self._graph_nodes)
        work.synchronize()

    def ops(self) -> object:
        return self._work.matmul_op, self._work.add_op

    def kernels(self) -> None:
        self._repeat(self._work.mixed, REPEATS)

    def kernels_under_peer(self) -> object:
        with self._work.peer() as totals:
            self.kernels()
        return totals

    def copies(self) -> None:
        with opprof.op("round trip"):
            self._work.large_matmul()  # which the copy back has to wait for
            self._repeat(self._work.round_trip, REPEATS)

    def graph(self) -> None:
        with opprof.op("replay"):
            self._repeat(self._replay, REPEATS)

    def matmuls(self) -> object:
        return self._load(self._work.large_matmul)

    def device_copies(self) -> object:
        return self._load(self._work.large_copy)

    def probe(self) -> object:
        """One kernel under a new name, and when it had ended."""
        with opprof.op(name := f"probe{time.monotonic_ns() % 10**9}"):
            self._repeat(self._work.tiny, 1)
        return name, time.monotonic()

    def block(self, launches: int = BLOCK_LAUNCHES) -> float:
        """Nanoseconds for each launch."""
        self._repeat(self._work.tiny, WARMING_LAUNCHES)
        began_ns = time.perf_counter_ns()
        self._repeat(self._work.tiny, launches)
        return (time.perf_counter_ns() - began_ns) / launches

    def block_under_peer(self) -> float:
        with self._work.peer():
            return self.block(_LAUNCHES_UNDER_PEER)

    def _graph_nodes(self) -> None:
        for _ in range(GRAPH_NODES):
            self._work.tiny()

    def _repeat(self, step: Step, count: int) -> None:
        for _ in range(count):
            step()
        self._work.synchronize()

    def _load(self, step: Step) -> tuple[int, int]:
        began_ns = time.monotonic_ns()
        while time.monotonic_ns() - began_ns < _LOAD_S * 1e9:
            self._repeat(step, 20)
        return began_ns, time.monotonic_ns()


@contextlib.contextmanager
def _showing_a_hang() -> Iterator[None]:
    """A GPU is hard to come by, so a failure has to say where it was the first time."""
    faulthandler.dump_traceback_later(PATIENCE_S - 10)
    yield
    faulthandler.cancel_dump_traceback_later()


def main(backend: str, requests: str, answers: str) -> None:
    """The last two are named pipes, so that it works the same on the pty of `opprof top`."""
    faulthandler.enable()
    module = backend if "." in backend else f"gpu_checks.with_{backend}"
    with open(requests) as lines, open(answers, "w") as output:
        with _showing_a_hang():
            program = Program(importlib.import_module(module).Work())
        for name in map(str.strip, lines):
            method: Callable[[], object] = getattr(program, name)
            with _showing_a_hang(), opprof.range(name):
                answer = method()
            print(json.dumps(answer), file=output, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
