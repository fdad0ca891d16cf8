"""Checks of what recording costs the program, of counters, and of the time to the screen."""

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

import pynvml
import pyte

from opprof.model.counters import DRAM, SM, TENSOR
from tools.gpu.program import BLOCK_LAUNCHES, WARMING_LAUNCHES
from tools.gpu.results import Result, launched_in
from tools.gpu.running import OPPROF, Harness, Running

_SCREEN = 50, 200
_OVERHEAD_ROUNDS = 11
_COUNTERS_START_S = 2


def overhead(harness: Harness) -> Iterator[Result]:
    """Times a launch-bound loop in each mode. What `--no-gpu` saves is CUPTI's part."""
    modes = {
        "plain": ((), "block"),
        "control": ((), "block"),
        "opprof": (harness.recorder(), "block"),
        "--no-gpu": (harness.recorder("--no-gpu", name="no-gpu"), "block"),
        "torch.profiler": ((), "block_under_peer"),
    }
    with contextlib.ExitStack() as stack:
        programs = {mode: stack.enter_context(harness.running(modes[mode][0])) for mode in modes}
        rounds = [
            {
                mode: programs[mode].ask(modes[mode][1])
                for mode in random.sample([*modes], len(modes))
            }
            for _ in range(_OVERHEAD_ROUNDS)
        ]
    ratios = {
        mode: statistics.median(each[mode] / each["plain"] for each in rounds) for mode in modes
    }
    seen = ", ".join(f"{mode} {ratio:.3f}×" for mode, ratio in ratios.items() if mode != "plain")
    seen += f" of {statistics.median(each['plain'] for each in rounds):,.0f} ns a launch"
    yield Result("overhead (goal: 1.05×)", ratios["opprof"] <= 1.05, seen)
    # A collector that had failed to start would cost nothing.
    profile, launched = harness.profile(), _OVERHEAD_ROUNDS * (WARMING_LAUNCHES + BLOCK_LAUNCHES)
    timed = profile.gpu.kernels.calls if profile.gpu else 0
    seen = f"{launched:,} launched, {launched_in(profile, 'block').calls:,} given to their range"
    yield Result("kernels of that loop", timed >= launched, f"{seen}, {timed:,} in the process")


def counters(harness: Harness) -> Iterator[Result]:
    """Checks NVML's counters, which are on by default."""
    yield from _counters_under_load(harness, "NVML")


def clocks(harness: Harness) -> Iterator[Result]:
    """Times a plain program beside a recorded one, since PM sampling locks the device's clocks."""
    with harness.running() as program:
        program.ask("matmuls")  # until the clocks have settled
        plain_ns, plain_mhz = _matmul_ns_and_mhz(program)
        for name, flags in (("by default", ()), ("with PM sampling", ("--gpu-counters",))):
            with harness.running(harness.recorder(*flags), framework="driver") as beside:
                beside.ask("small_work")
                time.sleep(_COUNTERS_START_S)
                matmul_ns, mhz = _matmul_ns_and_mhz(program)
            ratio = matmul_ns / plain_ns
            seen = f"a matmul takes {ratio:.3f}×, at {mhz} MHz against {plain_mhz}"
            # With the flag any change is allowed. The docs quote the size of the change.
            yield Result(f"clocks {name}", bool(flags) or abs(ratio - 1) < 0.05, seen)
    yield from _counters_under_load(harness, "CUPTI", "--gpu-counters")


def latency(harness: Harness) -> Iterator[Result]:
    """Measures the time from a kernel's end until its op has a GPU time in `opprof top`."""
    master, slave = os.openpty()
    fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", *_SCREEN, 0, 0))
    screen, waits_s = pyte.Screen(*_SCREEN[::-1]), []
    stream = pyte.ByteStream(screen)

    def watch(op: str, timeout_s: float) -> float:
        """Returns when the output arrived that gave the op a GPU time."""
        deadline = time.monotonic() + timeout_s
        while time.monotonic() < deadline:
            received = b""
            while select.select([master], [], [], 0.005)[0]:
                received, arrived = received + os.read(master, 1 << 16), time.monotonic()
            stream.feed(received)
            if received and _has_gpu_time(op, screen.display):
                return arrived
        return deadline

    top = ("env", "TERM=xterm-256color", *OPPROF, "top", "--")
    with harness.running(top, slave) as program:
        watch("none yet", 3)
        for _ in range(7):
            watch("none yet", random.uniform(0, 0.3))
            name, ended = program.ask("probe")
            waits_s.append(watch(name, 5) - ended)
    (harness.folder / "screen.txt").write_text("\n".join(screen.display))
    os.close(master)
    os.close(slave)
    seen = f"median {statistics.median(waits_s):.2f} s, longest {max(waits_s):.2f} s"
    yield Result("latency to the screen", statistics.median(waits_s) <= 0.5, seen)


def _counters_under_load(harness: Harness, source: str, *flags: str) -> Iterator[Result]:
    with harness.running(harness.recorder(*flags)) as program:
        time.sleep(_COUNTERS_START_S)
        intervals = [program.ask(name) for name in ("matmuls", "device_copies")]
    profile = harness.profile()
    found = [each for process in profile.processes for each in process.counters if each.unit == "%"]
    under_matmul, under_copy = (
        {
            each.name: round(float(statistics.median(values)), 1)
            for each in found
            if len(values := each.values[(began < each.times_ns) & (each.times_ns < ended)])
        }
        for began, ended, _ in intervals
    )
    sources = {each.source for each in found}
    is_expected = any(each.startswith(source) for each in sources)
    yield Result(f"{source} counters", is_expected, " ".join([*sources, *profile.warnings]))
    if SM not in under_matmul:  # before Hopper, NVML has only the utilisation
        is_busy = max(under_matmul.values(), default=0) > 80
        yield Result(f"{source} under a matmul", is_busy, str(under_matmul))
        return
    is_computing = under_matmul[SM] > 80 and under_matmul.get(TENSOR, 0) > 20
    yield Result(f"{source} under a matmul", is_computing, str(under_matmul))
    is_copying = under_copy.get(DRAM, 0) > 40 and under_copy.get(TENSOR, 100) < 5
    yield Result(f"{source} under a copy", is_copying, str(under_copy))


def _matmul_ns_and_mhz(program: Running) -> tuple[float, int | None]:
    """Returns a matmul's time, and the first device's clock if NVML reports it."""
    began_ns, ended_ns, count = program.ask("matmuls")
    mhz = None
    with contextlib.suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        device = pynvml.nvmlDeviceGetHandleByIndex(0)
        mhz = pynvml.nvmlDeviceGetClockInfo(device, pynvml.NVML_CLOCK_SM)
    return (ended_ns - began_ns) / count, mhz


def _has_gpu_time(op: str, lines: list[str]) -> bool:
    """Returns whether the op's cell in the right-aligned GPU column ends with a unit of time."""
    ends = [
        line.index(" GPU ") + 3 for line in lines if line.startswith(" Op ") and " GPU " in line
    ]
    return any(line[end] == "s" for line in lines if line.startswith(f" {op}") for end in ends)
