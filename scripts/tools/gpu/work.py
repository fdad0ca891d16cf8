"""Checks of what is recorded, and of the op that it goes to."""

import shutil
from collections.abc import Iterator
from dataclasses import replace

import opprof
from opprof.model.gpu import GRAPH_REPLAY
from opprof.model.process import with_newest_events
from tools.gpu.backend import COPY_BYTES, REPEATS
from tools.gpu.program import GRAPH_NODES, SOAK_REPLAYS
from tools.gpu.results import Result, gpus, launched_in, on_our_clock
from tools.gpu.running import Harness

_FIXTURE_EVENTS = 5000
_MAX_ADDED_BYTES = 60e6
_KERNEL = "10"  # CUPTI's number for that kind of record


def records(harness: Harness) -> Iterator[Result]:
    """Checks kernels, copies, streams and graphs, and keeps the recording as a fixture."""
    with harness.running() as plain:
        plain_bytes = plain.ask("memory")
        expected = plain.ask("kernels_under_peer")
    with harness.running(harness.recorder()) as program:
        added_bytes = program.ask("memory") - plain_bytes
        matmul_op, add_op = program.ask("ops")
        for name in ("copies", "streams", "capture", "graph"):
            program.ask(name)
        ended_ns = program.ask("kernels")
    profile = harness.profile()
    _anonymised(profile).save(harness.folder.parent / f"{harness.framework}.opprof")

    kernels = launched_in(profile, "kernels")
    counts = f"{kernels.calls}, torch.profiler {expected['count']}"
    yield Result("kernel count", kernels.calls == expected["count"], counts)
    ratio = kernels.total_ns / expected["total_ns"]
    yield Result("kernel time", 0.9 < ratio < 1.1, f"{ratio:.3f} of torch.profiler's")
    yield on_our_clock("clock", profile, ended_ns)
    by_op = [launched_in(profile, "kernels", op).calls for op in (matmul_op, add_op)]
    yield Result("attribution", min(by_op) >= REPEATS, f"{by_op} kernels under matmul and add")
    yield from _copies(profile)
    keys = [key for gpu in gpus(profile) for key in gpu.totals if key.origin.range == "streams"]
    streams = len({key.stream for key in keys})
    yield Result("two streams", streams == 2, f"{streams} streams")
    nodes, replays = launched_in(profile, "graph", add_op).calls, profile.ops.get(GRAPH_REPLAY.name)
    is_right = nodes == REPEATS * GRAPH_NODES and replays is not None and replays.calls == REPEATS
    replayed = launched_in(profile, "graph").calls
    yield Result("graph", is_right, f"{nodes} of {replayed} under the captured op; {replays}")
    yield Result("memory", added_bytes < _MAX_ADDED_BYTES, f"{added_bytes / 1e6:.0f} MB more")
    yield Result("no warning", not profile.warnings, " ".join(profile.warnings))


def raw_records(harness: Harness) -> Iterator[Result]:
    with harness.running() as program:
        counts = program.ask("raw_records")
    kept = harness.folder.parent / f"{harness.framework}-cupti-records.json"
    shutil.copy(harness.folder / "cupti-records.json", kept)
    yield Result("raw records", counts.get(_KERNEL, 0) >= 2 * GRAPH_NODES, f"by kind: {counts}")


def graph_soak(harness: Harness) -> Iterator[Result]:
    """Checks that replaying graphs for long leaks no buffers and loses no kernel's time."""
    with harness.running(harness.recorder()) as program:
        program.ask("limit_buffer_pool")
        program.ask("capture")
        sizes = []
        for _ in range(2):
            program.ask("graph_soak")
            sizes.append(program.ask("memory"))
    profile, expected = harness.profile(), 2 * SOAK_REPLAYS * GRAPH_NODES
    timed, grown = profile.gpu.kernels.calls if profile.gpu else 0, sizes[1] - sizes[0]
    given = launched_in(profile, "graph_soak").calls
    seen = f"{timed:,} timed, {given:,} of {expected:,} in their range, {grown / 1e6:.0f} MB grown"
    yield Result("graph soak", timed >= expected and grown < _MAX_ADDED_BYTES, seen)


def backward(harness: Harness) -> Iterator[Result]:
    with harness.running(harness.recorder()) as program:
        program.ask("backward")
        program.ask("kernels")
    profile = harness.profile()
    on_gpu = [row for row in profile.rows("thread") if row.gpu_ns]
    threads = {row.group for row in on_gpu}
    yield Result("backward", len(threads) == 2, f"the ops of {len(threads)} threads have GPU time")
    phases = {name: sorted(profile.ops[name].phases) for name in ("aten::matmul", "aten::add_")}
    yield Result("phases", all("compute" in each for each in phases.values()), str(phases))


def collective(harness: Harness) -> Iterator[Result]:
    with harness.running(harness.recorder()) as program:
        is_right = program.ask("collective")
    rows = harness.profile().collectives
    is_seen = [(row.name, row.ranks, row.bytes) for row in rows] == [("all_to_all", 1, COPY_BYTES)]
    yield Result("collective", is_right and is_seen, f"result right: {is_right}; {rows}")


def compiled(harness: Harness) -> Iterator[Result]:
    with harness.running(harness.recorder()) as program:
        program.ask("compile", timeout_scale=2)
        program.ask("compiled")
    profile = harness.profile()
    ops = {row.op.name if row.op else None for row in profile.kernels if "compiled" in row.ranges}
    count = launched_in(profile, "compiled").calls
    is_in_row = len(ops) == 1 and str(*ops).startswith("triton_")
    yield Result("torch.compile", count == REPEATS and is_in_row, f"{count} under {ops}")


def jax_kernels(harness: Harness) -> Iterator[Result]:
    """Counts all of the process's kernels, since JAX may launch from threads of its own."""
    with harness.running(harness.recorder()) as program:
        program.ask("small_work")
        program.ask("small_work_under_peer")
    profile = harness.profile()
    count = profile.gpu.kernels.calls if profile.gpu else 0
    seen = " ".join([f"{count} kernels, and then its own profiler ran.", *profile.warnings])
    yield Result("JAX", count >= REPEATS, seen)
    under_call = launched_in(profile, "small_work", "jit(<lambda>)").calls
    yield Result("jitted call", under_call >= REPEATS, f"{under_call} kernels went to it")


def _copies(profile: opprof.Profile) -> Iterator[Result]:
    moved = {"HtoD": 0, "DtoH": 0}
    for gpu in gpus(profile):
        for work, origin, size in gpu.events[["work", "origin", "bytes"]].tolist():
            if gpu.origins[origin].range == "copies" and gpu.works[work].direction in moved:
                moved[gpu.works[work].direction] += size
    yield Result("copies", set(moved.values()) == {REPEATS * COPY_BYTES}, f"{moved} bytes")
    trips = profile.ops["round trip"]
    share = (trips.wait_ns or 0) / trips.total_ns
    yield Result("wait phase", share > 0.2, f"{share:.0%} of the round trips")


def _anonymised(profile: opprof.Profile) -> opprof.Profile:
    processes = (replace(each, host="gpu", command=("python",)) for each in profile.processes)
    return replace(profile, processes=tuple(with_newest_events([*processes], _FIXTURE_EVENTS)))
