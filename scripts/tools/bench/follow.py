"""What it costs to follow 64 nodes of 8 ranks, when all their files have been rewritten.

The files are copies of a real recorder's periodic saves of a transformer that trains under DDP.
"""

import asyncio
import multiprocessing
import os
import resource
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path

from opprof.cli.screen import tune_interpreter
from opprof.formats.snapshot import snapshot_pb2 as pb
from opprof.session.follow.feed import Follower
from opprof.tui.app import OpprofApp
from opprof.tui.main_screen import MainScreen
from tools.bench.figure import Figure

_NODES, _RANKS = 64, 8
_SAVES = 8
_SAVE_SPACING_S = 6
_SIZE = 200, 50
_TRAINING = """
import torch
from torch import nn
torch.set_num_threads(1)
store = torch.distributed.HashStore()
torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
layers = nn.TransformerEncoder(nn.TransformerEncoderLayer(32, 4, 64, batch_first=True), 6)
model = nn.Sequential(nn.Embedding(100, 32), layers, nn.Linear(32, 100))
model = nn.parallel.DistributedDataParallel(model)
optimizer = torch.optim.AdamW(model.parameters())
while True:
    tokens = torch.randint(100, (2, 8))
    nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten()).backward()
    optimizer.step()
    optimizer.zero_grad()
"""


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name:
        yield from measure_with(record_saves(Path(name, "one.opprof")), Path(name, "job"))


def record_saves(path: Path) -> list[bytes]:
    command = [sys.executable, "-m", "opprof", "record", "-o", str(path), "--", sys.executable]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "RANK": "0"}
    saves: list[bytes] = []
    with subprocess.Popen(
        [*command, "-c", _TRAINING], env=environment, start_new_session=True
    ) as recorder:
        try:
            while len(saves) < _SAVES:
                time.sleep(_SAVE_SPACING_S)
                assert recorder.poll() is None
                content = path.read_bytes() if path.exists() else b""
                has_steps = any(
                    each.steps.ops for each in pb.Snapshot.FromString(content).processes
                )
                if has_steps and content not in saves:
                    saves.append(content)
        finally:
            os.killpg(recorder.pid, signal.SIGKILL)
    return saves


def measure_with(saves: list[bytes], folder: Path) -> Iterator[Figure]:
    """The viewer is a new process, so that its peak memory is its own."""
    folder.mkdir()
    ours, theirs = multiprocessing.Pipe()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        result = pool.submit(_view, str(folder), theirs)
        for content in saves:
            calls = _write_nodes(content, folder)
            ours.send(calls)
            while not (ours.poll(1) or result.done()):
                pass
            if result.done():
                break
            ours.recv()
        times_s, megabytes = result.result()
    size = sum(path.stat().st_size for path in folder.iterdir()) / 1e6
    rows = len(pb.Snapshot.FromString(saves[-1]).processes[0].ops)
    about = f"{_NODES} files of {_RANKS} ranks, {size:,.0f} MB, {rows} rows a rank"
    yield Figure("the first screen", times_s["first"][0], " s", about)
    yield Figure("a refresh of all files", statistics.median(times_s["all"]), " s", at_most=3)
    yield Figure("the same with a 10 s window", statistics.median(times_s["window"]), " s")
    for tab in ("Ops", "Processes"):
        yield Figure(f"no file changed, in {tab}", times_s[tab][0] * 1000, " ms")
    yield Figure("peak memory", megabytes, " MB", at_most=500)


def _write_nodes(content: bytes, folder: Path) -> int:
    """Writes every node's file, and returns the calls in all of them."""
    snapshot = pb.Snapshot.FromString(content)
    [first] = snapshot.processes
    for _ in range(_RANKS - 1):
        # The cap on events is for a whole recording, and the first rank has them all.
        other = snapshot.processes.add()
        other.CopyFrom(first)
        other.ClearField("timeline")
    for node in range(_NODES):
        for rank, process in enumerate(snapshot.processes, node * _RANKS):
            process.id, process.rank, process.host = f"rank{rank}", rank, f"node{node}"
        (folder / ".next").write_bytes(snapshot.SerializeToString())
        (folder / ".next").replace(folder / f"node{node}.opprof")
    return _NODES * _RANKS * sum(row.totals.whole.calls for row in first.ops)


def _view(folder: str, writer: Connection) -> tuple[dict[str, list[float]], float]:
    tune_interpreter()  # as the command does
    times_s = asyncio.run(_refresh_times_s(Follower([folder]), writer.recv, writer.send))
    return times_s, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


async def _refresh_times_s(
    follower: Follower, next_calls: Callable[[], int], done: Callable[[None], None]
) -> dict[str, list[float]]:
    """Takes the CPU time from the look at the folder to the finished screen."""
    times_s: dict[str, list[float]] = {}
    async with OpprofApp(follower).run_test(size=_SIZE) as pilot:
        screen = pilot.app.screen
        assert isinstance(screen, MainScreen)

        async def refresh(name: str) -> None:
            began_s = time.process_time()
            follower.look()
            screen.read_feed()
            await pilot.pause()
            times_s.setdefault(name, []).append(time.process_time() - began_s)

        for name in ("first", *["all"] * (_SAVES - 3), "window", "window"):
            calls = next_calls()
            await refresh(name)
            assert sum(op.calls for op in follower.job.ops.values()) == calls
            if name == "all" and len(times_s[name]) == _SAVES - 3:
                await refresh("Ops")
                await pilot.press("3")
                await refresh("Processes")
                await pilot.press("1", "w")
            done(None)
    return times_s
