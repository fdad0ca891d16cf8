"""Each check yields results. It gets the framework's name and a folder for what it keeps."""

import contextlib
import fcntl
import os
import random
import select
import statistics
import struct
import termios
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pyte

import opprof
from gpu_checks.backend import COPY_BYTES
from gpu_checks.program import BLOCK_LAUNCHES, GRAPH_NODES, REPEATS, WARMING_LAUNCHES
from gpu_checks.running import OPPROF, attached, recording, running
from opprof.model.counters import DRAM, SM, TENSOR
from opprof.model.gpu import GpuKind
from opprof.model.process import with_newest_events
from opprof.model.totals import Timing

_FIXTURE_EVENTS = 5000
_SCREEN = 50, 200
_OVERHEAD_ROUNDS = 15


class Result(NamedTuple):
    name: str
    passed: bool
    seen: str


def records(backend: str, folder: Path) -> Iterator[Result]:
    """Kernels, copies and graphs. It keeps the recording, as a fixture."""
    with running(backend) as plain:
        expected = plain.ask("kernels_under_peer")
    with running(backend, recording(path := folder / f"{backend}.opprof")) as program:
        matmul_op, add_op = program.ask("ops")
        for name in ("kernels", "copies", "graph"):
            program.ask(name)
    profile = opprof.load(path)
    _anonymised(profile).save(path)

    kernels = _launched(profile, "kernels")
    counts = f"{kernels.calls}, torch.profiler {expected['count']}"
    yield Result("kernel count", kernels.calls == expected["count"], counts)
    ratio = kernels.total_ns / expected["total_ns"]
    yield Result("kernel time", 0.9 < ratio < 1.1, f"{ratio:.3f} of torch.profiler's")
    by_op = [_launched(profile, "kernels", op).calls for op in (matmul_op, add_op)]
    yield Result("attribution", min(by_op) >= REPEATS, f"{by_op} kernels under matmul and add")
    yield from _copies(profile)
    nodes = _launched(profile, "graph", "replay").calls
    yield Result("graph", nodes == REPEATS * GRAPH_NODES, f"{nodes} kernels under their replay")
    faults = [each for each in profile.warnings if "counters are off" not in each]
    yield Result("no warning", not faults, " ".join(faults))


def counters(backend: str, folder: Path) -> Iterator[Result]:
    *command, dashes = recording(path := folder / "scratch.opprof")
    with running(backend, (*command, "--gpu-counters", dashes)) as program:
        time.sleep(2)  # for the sampling to start
        stretches = [program.ask(name) for name in ("matmuls", "device_copies")]
    profile = opprof.load(path)
    path.unlink()
    found = [each for process in profile.processes for each in process.counters]
    under_matmul, under_copy = (
        {
            each.name: round(float(values.mean()), 1)
            for each in found
            if len(values := each.values[(began < each.times_ns) & (each.times_ns < ended)])
        }
        for began, ended in stretches
    )
    sources = {each.source for each in found if each.unit == "%"}
    yield Result("counter source", sources == {"CUPTI"}, " ".join([*sources, *profile.warnings]))
    is_computing = under_matmul.get(SM, 0) > 80 and under_matmul.get(TENSOR, 0) > 20
    yield Result("counters under a matmul", is_computing, str(under_matmul))
    is_copying = under_copy.get(DRAM, 0) > 40 and under_copy.get(TENSOR, 100) < 5
    yield Result("counters under a copy", is_copying, str(under_copy))


def late_attach(backend: str, folder: Path) -> Iterator[Result]:
    """Twice, and then torch.profiler, which must find CUPTI as good as new."""
    path, counts = folder / "scratch.opprof", []
    with running(backend) as program:
        for _ in range(2):
            with attached(program, path):
                program.ask("kernels")
                program.ask("graph")
                time.sleep(3)
            counts.append(
                [_launched(opprof.load(path), each).calls for each in ("kernels", "graph")]
            )
        expected = [program.ask("kernels_under_peer")["count"], REPEATS * GRAPH_NODES]
    path.unlink()
    yield Result("late attach", counts == [expected] * 2, f"{counts}, expected {expected} twice")


def peer_starting_later(backend: str, folder: Path) -> Iterator[Result]:
    with running(backend, recording(path := folder / "scratch.opprof")) as program:
        program.ask("kernels")
        theirs = program.ask("kernels_under_peer").get("count")
    profile = opprof.load(path)
    path.unlink()
    ours, is_told = _launched(profile, "kernels").calls, "torch.profiler" in str(profile.warnings)
    yield Result(
        "torch.profiler later", ours == theirs and is_told, f"{ours}, then it saw {theirs}"
    )


def latency(backend: str, folder: Path) -> Iterator[Result]:
    """From a kernel's end until its op has a GPU time in `opprof top`."""
    master, slave = os.openpty()
    fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", *_SCREEN, 0, 0))
    screen, waits_s = pyte.Screen(*_SCREEN[::-1]), []
    stream = pyte.ByteStream(screen)

    def watch(op: str, longest_s: float) -> float:
        """When the text came that gave the op a GPU time; emulating it takes a while more."""
        deadline = time.monotonic() + longest_s
        while time.monotonic() < deadline:
            received = b""
            while select.select([master], [], [], 0.005)[0]:
                received, arrived = received + os.read(master, 1 << 16), time.monotonic()
            stream.feed(received)
            if received and _has_gpu_time(op, screen.display):
                return arrived
        return deadline

    top = ("env", "TERM=xterm-256color", *OPPROF, "top", "--")
    with running(backend, top, slave) as program:
        watch("none yet", 3)
        for _ in range(7):
            watch("none yet", random.uniform(0, 0.3))
            name, ended = program.ask("probe")
            waits_s.append(watch(name, 5) - ended)
    os.close(master)
    os.close(slave)
    seen = f"median {statistics.median(waits_s):.2f} s, longest {max(waits_s):.2f} s"
    yield Result("latency to the screen", statistics.median(waits_s) <= 0.5, seen)


def overhead(backend: str, folder: Path) -> Iterator[Result]:
    """Processes take turns at a launch-bound loop, in a shuffled order."""
    path = folder / "scratch.opprof"
    modes = {
        "plain": ((), "block"),
        "control": ((), "block"),
        "opprof": (recording(path), "block"),
        "torch.profiler": ((), "block_under_peer"),
    }
    with contextlib.ExitStack() as stack:
        programs = {mode: stack.enter_context(running(backend, modes[mode][0])) for mode in modes}
        rounds = [
            {
                mode: programs[mode].ask(modes[mode][1])
                for mode in random.sample([*modes], len(modes))
            }
            for _ in range(_OVERHEAD_ROUNDS)
        ]
    profile = opprof.load(path)
    path.unlink()
    ratios = {
        mode: statistics.median(each[mode] / each["plain"] for each in rounds) for mode in modes
    }
    seen = ", ".join(f"{mode} {ratio:.3f}×" for mode, ratio in ratios.items() if mode != "plain")
    yield Result("overhead (goal: 1.05×)", ratios["opprof"] <= 1.05, seen)
    # A collector that had failed to start would cost nothing.
    launched = _OVERHEAD_ROUNDS * (WARMING_LAUNCHES + BLOCK_LAUNCHES)
    timed = profile.gpu.kernels.calls if profile.gpu else 0
    seen = f"{launched:,} launched, {_launched(profile, 'block').calls:,} given to their range"
    yield Result("kernels of that loop", timed >= launched, f"{seen}, {timed:,} in the process")


CHECKS = (records, counters, late_attach, peer_starting_later, latency, overhead)


def _launched(
    profile: opprof.Profile, within: str, op: str | None = None, kind: GpuKind = "kernel"
) -> Timing:
    timings = [
        totals.whole
        for gpu in filter(None, (process.gpu for process in profile.processes))
        for (work, origin, _), totals in gpu.totals.items()
        if (work.kind, origin.range) == (kind, within)
        and op in (None, origin.op_name and origin.op_name.name)
    ]
    return Timing.combined(timings) if timings else Timing(0, 0)


def _copies(profile: opprof.Profile) -> Iterator[Result]:
    moved = {"HtoD": 0, "DtoH": 0}
    for gpu in filter(None, (process.gpu for process in profile.processes)):
        for work, origin, size in gpu.events[["work", "origin", "bytes"]].tolist():
            if gpu.origins[origin].range == "copies" and gpu.works[work].direction in moved:
                moved[gpu.works[work].direction] += size
    yield Result("copies", set(moved.values()) == {REPEATS * COPY_BYTES}, f"{moved} bytes")
    trips = profile.ops["round trip"]
    share = (trips.wait_ns or 0) / trips.total_ns
    yield Result("wait phase", share > 0.2, f"{share:.0%} of the round trips")


def _has_gpu_time(op: str, lines: list[str]) -> bool:
    """The column is aligned on the right, and a time ends with an s."""
    ends = [
        line.index(" GPU ") + 3 for line in lines if line.startswith(" Op ") and " GPU " in line
    ]
    return any(line[end] == "s" for line in lines if line.startswith(f" {op}") for end in ends)


def _anonymised(profile: opprof.Profile) -> opprof.Profile:
    processes = (replace(each, host="gpu", command=("python",)) for each in profile.processes)
    return replace(profile, processes=tuple(with_newest_events([*processes], _FIXTURE_EVENTS)))
