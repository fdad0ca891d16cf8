"""What opprof's own process costs in CPU time and memory, and how soon it answers a key."""

import random
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence

import psutil
import pyte

from opprof import procfs
from tools.bench.figure import Figure
from tools.bench.terminal import COLUMNS, LINES, Terminal, observer_cpu_s, opprof_command

_MINUTE_S = 60
_LONG_RUN_S = 600
_KEY_PRESSES = 60

# It runs 500 kinds of op, at a million calls a second.
_SOURCE = """
import time, opprof
names, due = [f"op {number}" for number in range(500)] * 10, time.monotonic()
while True:
    for name in names:
        with opprof.op(name): pass
    due += len(names) / 1e6
    time.sleep(max(due - time.monotonic(), 0))
"""
_PROGRAM = (sys.executable, "-c", _SOURCE)


def measure_record() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        command = opprof_command("record", "-o", f"{folder}/run.opprof", "--", *_PROGRAM)
        with Terminal().running(command) as recorder:
            yield _share_of_a_core("the first minute, with its start", recorder, _MINUTE_S)
            yield _share_of_a_core("the next two minutes", recorder, 2 * _MINUTE_S, at_most=1)


def measure_top() -> Iterator[Figure]:
    terminal, began_s = Terminal(), time.monotonic()
    with terminal.running(opprof_command("top", "--", *_PROGRAM)) as viewer:
        yield _share_of_a_core("the first minute, with its start", viewer, _MINUTE_S)
        yield _share_of_a_core("the next two minutes", viewer, 2 * _MINUTE_S, at_most=4)
        presses_s = []
        for _ in range(_KEY_PRESSES):
            presses_s.append(terminal.press(b"i"))
            time.sleep(random.uniform(0.5, 1))
        chunks = list(terminal.chunks)
        terminal.press(b"2")
        yield _share_of_a_core("a minute of the Timeline tab", viewer, _MINUTE_S)
        terminal.press(b"1")
        time.sleep(max(began_s + _LONG_RUN_S - time.monotonic(), 0))
        yield Figure("the most memory in ten minutes", _peak_mb(viewer), " MB", at_most=200)
    answers_s = [each for each in _changes_of_order(chunks) if each > presses_s[0]]
    waits_ms = sorted((b - a) * 1000 for a, b in zip(presses_s, answers_s, strict=True))
    yield Figure("a key, median", statistics.median(waits_ms), " ms", at_most=50, decimals=0)
    late = f"of {_KEY_PRESSES}; {sum(each > 50 for each in waits_ms)} take over 50 ms"
    yield Figure("a key, the longest", waits_ms[-1], " ms", late, at_most=50, decimals=0)


def _changes_of_order(chunks: Sequence[tuple[float, bytes]]) -> Iterator[float]:
    """Yields each time at which the sort arrow among the columns' titles flipped."""
    screen, arrow = pyte.Screen(COLUMNS, LINES), "▼"
    stream = pyte.ByteStream(screen)
    for time_s, chunk in chunks:
        stream.feed(chunk)
        for line in (screen.buffer[row] for row in range(12)):
            text = "".join(line[column].data for column in range(COLUMNS))
            if "Calls" in text and (turned := "▲" if arrow == "▼" else "▼") in text:
                arrow = turned
                yield time_s


def _share_of_a_core(
    name: str, viewer: psutil.Process, watch_s: float, at_most: float | None = None
) -> Figure:
    before_s = observer_cpu_s(viewer, _PROGRAM)
    time.sleep(watch_s)
    share = (observer_cpu_s(viewer, _PROGRAM) - before_s) / watch_s
    memory = f"of a core, {viewer.memory_info().rss / 1e6:.0f} MB"
    return Figure(name, share * 100, "%", memory, at_most=at_most)


def _peak_mb(viewer: psutil.Process) -> float:
    return int(procfs.status(viewer.pid)["VmHWM"].split()[0]) * 1024 / 1e6
