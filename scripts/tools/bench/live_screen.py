"""What `opprof top` costs on a real terminal, and how soon it answers a key."""

import contextlib
import fcntl
import os
import random
import signal
import statistics
import struct
import sys
import termios
import threading
import time
from collections.abc import Iterator

import psutil
import pyte

from tools.bench.figure import Figure

_COLUMNS, _LINES = 200, 50
_WARMUP_S, _WATCH_S = 20, 15
_FILLING_S = 45  # with the time before it, more than the longest window
_KEY_PRESSES = 30

_PROGRAMS = {
    "torch": """
import torch
torch.set_num_threads(1)
layer, x = torch.nn.TransformerEncoderLayer(64, 4, 256, batch_first=True), torch.ones(4, 32, 64)
while True:
    layer(x).sum().backward()
""",
    "500 kinds, 1M/s": """
import time, opprof
names, due = [f"op {number}" for number in range(500)] * 10, time.monotonic()
while True:
    for name in names:
        with opprof.op(name): pass
    due += len(names) / 1e6
    time.sleep(max(due - time.monotonic(), 0))
""",
}


class _Terminal:
    """Stores output with its arrival times. Emulating it at once would hold up the viewer."""

    def __init__(self) -> None:
        self._descriptor, self.other_end = os.openpty()
        size = struct.pack("HHHH", _LINES, _COLUMNS, 0, 0)
        fcntl.ioctl(self.other_end, termios.TIOCSWINSZ, size)
        self._chunks: list[tuple[float, bytes]] = []
        threading.Thread(target=self._drain, daemon=True).start()

    def press(self, key: bytes) -> float:
        pressed_s = time.monotonic()
        os.write(self._descriptor, key)
        return pressed_s

    def changes_of_order(self) -> Iterator[float]:
        """Yields each time at which the sort arrow among the columns' titles flipped."""
        screen, arrow = pyte.Screen(_COLUMNS, _LINES), "▼"
        stream = pyte.ByteStream(screen)
        for time_s, chunk in list(self._chunks):
            stream.feed(chunk)
            for line in (screen.buffer[row] for row in range(12)):
                text = "".join(line[column].data for column in range(_COLUMNS))
                if "Calls" in text and (turned := "▲" if arrow == "▼" else "▼") in text:
                    arrow = turned
                    yield time_s

    def _drain(self) -> None:
        with contextlib.suppress(OSError):
            while chunk := os.read(self._descriptor, 1 << 16):
                self._chunks.append((time.monotonic(), chunk))
        os.close(self._descriptor)


def measure() -> Iterator[Figure]:
    for name, program in _PROGRAMS.items():
        terminal = _Terminal()
        with _top(program, terminal) as viewer:
            time.sleep(_WARMUP_S)
            yield _share_of_a_core(f"{name}: Ops tab", viewer)
            presses_s = []
            for _ in range(_KEY_PRESSES):
                presses_s.append(terminal.press(b"i"))
                time.sleep(random.uniform(0.5, 1))
            time.sleep(_FILLING_S)
            before_bytes = viewer.memory_info().rss
            time.sleep(60)
            growth_mb = (viewer.memory_info().rss - before_bytes) / 1e6
            yield Figure(f"{name}: a minute's growth", growth_mb, " MB")
            terminal.press(b"2")
            yield _share_of_a_core(f"{name}: Timeline tab", viewer)
        answers_s = [each for each in terminal.changes_of_order() if each > presses_s[0]]
        waits_ms = [(b - a) * 1000 for a, b in zip(presses_s, answers_s, strict=True)]
        median = f"the longest of {_KEY_PRESSES}; median {statistics.median(waits_ms):.0f} ms"
        yield Figure(f"{name}: a key", max(waits_ms), " ms", median, at_most=100, decimals=0)


@contextlib.contextmanager
def _top(program: str, terminal: _Terminal) -> Iterator[psutil.Process]:
    top = [sys.executable, "-m", "opprof", "top", "--", sys.executable, "-c", program]
    viewer = psutil.Popen(
        ["setsid", "--ctty", *top],
        **dict.fromkeys(("stdin", "stdout", "stderr"), terminal.other_end),  # type: ignore[arg-type]
        env=os.environ | {"TERM": "xterm-256color"},
    )
    os.close(terminal.other_end)
    try:
        yield viewer
    finally:
        for process in (*viewer.children(recursive=True), viewer):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGKILL)
        viewer.wait()


def _share_of_a_core(name: str, viewer: psutil.Process) -> Figure:
    before_s = sum(viewer.cpu_times()[:2])
    time.sleep(_WATCH_S)
    share = (sum(viewer.cpu_times()[:2]) - before_s) / _WATCH_S
    memory = f"of a core, {viewer.memory_info().rss / 1e6:.0f} MB"
    return Figure(name, share * 100, "%", memory, at_most=15)
