"""The program that is checked. It does what each line of requests names, and answers in JSON.

One process serves many checks, because starting a framework on a GPU takes most of the time.
"""

import faulthandler
import importlib
import json
import re
import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import opprof
from tools.gpu.backend import REPEATS, Backend, Step
from tools.gpu.raw import dumping, limit_buffer_pool

GRAPH_NODES, SOAK_REPLAYS = 10, 100_000
# A block spans several of the collector's flushes, or a median would leave their cost out.
WARMING_LAUNCHES, BLOCK_LAUNCHES = 100, 50_000
LONG_KERNEL_S, LONG_KERNELS = 0.05, 100
_LAUNCHES_UNDER_PEER = 5000  # it is slow to hand over its events
_LOAD_S = 1.5
_SOAK_POOL_LIMIT = 8  # CUPTI's default is 250


class Program:
    def __init__(self, work: Backend) -> None:
        self._work = work
        self._replay: Step | None = None

    def start(self) -> None:
        self._work.warm_up()

    def ops(self) -> object:
        return self._work.matmul_op, self._work.add_op

    def small_work(self) -> None:
        self._repeat(self._work.tiny, REPEATS)

    def small_work_under_peer(self) -> None:
        with self._work.peer():
            self.small_work()

    def kernels(self) -> int:
        """Runs a mix of kernels, and returns when they had ended."""
        self._repeat(self._work.mixed, REPEATS)
        return time.monotonic_ns()

    def kernels_under_peer(self) -> object:
        with self._work.peer() as totals:
            self.kernels()
        return totals

    def kernels_in_a_block(self) -> object:
        """Runs kernels in `opprof.profile()`. Returns the snapshot's name, and when they ended."""
        with opprof.profile() as run, opprof.range("kernels"):
            ended_ns = self.kernels()
        run.result().save(f"{ended_ns}.opprof")
        return str(ended_ns), ended_ns

    def copies(self) -> None:
        with opprof.op("round trip"):
            self._work.large_matmul()  # which the copy back has to wait for
            self._repeat(self._work.round_trip, REPEATS)

    def streams(self) -> None:
        self._repeat(self._work.on_two_streams, REPEATS)

    def capture(self) -> None:
        self._replay = self._work.capture(self._graph_nodes)

    def graph(self, replays: int = REPEATS) -> None:
        assert self._replay is not None
        self._repeat(self._replay, replays)

    def limit_buffer_pool(self) -> None:
        """Lets a leak show within 1 million kernels, rather than 25 million."""
        limit_buffer_pool(_SOAK_POOL_LIMIT)
        time.sleep(2)  # opprof takes that call for another tool's, and resumes after a second

    def graph_soak(self) -> None:
        self.graph(SOAK_REPLAYS)

    def raw_records(self) -> object:
        """Saves CUPTI's raw records, and returns how many there are of each kind."""
        with dumping(Path("cupti-records.json")) as records:
            for step in (self._work.mixed, self._work.round_trip, self._work.large_copy):
                step()
            self.capture()
            self.graph(2)
        return Counter(record["kind"] for record in records)

    def start_long_kernels(self) -> None:
        """Launches long kernels from a thread, so that opprof can detach in the middle of them."""
        self._work.spin(0)  # which may have to be compiled

        def keep_busy() -> None:
            for _ in range(LONG_KERNELS):
                self._repeat(lambda: self._work.spin(LONG_KERNEL_S), 1)

        self._work.synchronize()
        threading.Thread(target=keep_busy).start()

    def synchronize(self) -> None:
        self._work.synchronize()

    def matmuls(self) -> object:
        return self._load(self._work.large_matmul)

    def device_copies(self) -> object:
        return self._load(self._work.large_copy)

    def memory(self) -> int:
        """Returns the anonymous resident bytes."""
        return 1024 * int(re.findall(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    def probe(self) -> object:
        """Runs one kernel in an op with a new name. Returns the name, and when it had ended."""
        with opprof.op(name := f"probe{time.monotonic_ns() % 10**9}"):
            self._repeat(self._work.tiny, 1)
        return name, time.monotonic()

    def block(self, launches: int = BLOCK_LAUNCHES) -> float:
        """Runs a launch-bound loop, and returns the nanoseconds for each launch."""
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

    def _load(self, step: Step) -> tuple[int, int, int]:
        """Repeats a step for a while. Returns the start, the end and the number of steps."""
        began_ns, steps = time.monotonic_ns(), 0
        while time.monotonic_ns() - began_ns < _LOAD_S * 1e9:
            self._repeat(step, 20)
            steps += 20
        return began_ns, time.monotonic_ns(), steps


def main(framework: str, requests: str, answers: str, log: str) -> None:
    """Answers requests on named pipes, since under `opprof top` stdin and stdout are a pty."""
    with open(log, "a") as stacks, open(requests) as lines, open(answers, "w") as output:
        faulthandler.enable(stacks)
        faulthandler.register(signal.SIGUSR1, stacks)
        work = importlib.import_module(f"tools.gpu.with_{framework}").Work()
        program = Program(work)
        for name in iter(lambda: lines.readline().strip() or "end", "end"):
            method: Callable[[], object] = getattr(program, name, None) or getattr(work, name)
            with opprof.range(name):
                answer = method()
            print(json.dumps(answer), file=output, flush=True)
        faulthandler.enable()  # for a crash at exit, when the file is closed


if __name__ == "__main__":
    main(*sys.argv[1:])
