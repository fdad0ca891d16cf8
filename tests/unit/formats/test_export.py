"""scripts/check exports also reads these back, with the trace processor and `go tool pprof`."""

import itertools
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import opprof
from opprof.analysis.profile import Profile
from opprof.formats.export.perfetto import as_perfetto
from opprof.formats.text import printable
from opprof.model.timeline import EVENT, Label, Missing, Timeline
from tests.support import builders
from tests.support.builders import AWKWARD_NAMES, OnGpu, Span
from tests.support.exports import Read, read_chrome, read_perfetto, read_pprof
from tests.support.traces import PUBLIC, needs_public_traces


@pytest.fixture(params=[read_perfetto, read_chrome])
def read(request):
    return request.param


def assert_has_every_event(found, profile):
    expected = Counter()
    for process in profile.processes:
        for label, duration_ns in process.timeline.events[["label", "duration_ns"]].tolist():
            expected[(*process.timeline.labels[label][:2], duration_ns)] += 1
        for work, duration_ns in (
            process.gpu.events[["work", "duration_ns"]].tolist() if process.gpu else ()
        ):
            expected[(*process.gpu.works[work][:2], duration_ns)] += 1
    events = (each for each in found.slices if each.category != "arrival")
    assert Counter((each.name, each.category, each.duration_ns) for each in events) == expected


def test_tracks_arrows_details_and_counters(read):
    profile = Profile((builders.gpu_process(),))
    found = read(profile)
    assert_has_every_event(found, profile)
    assert {each.track for each in found.slices} == {
        *("thread 41 (python)", "thread 42 (pt_autograd_0)"),
        *("GPU 0 stream 7", "GPU 0 stream 20", "GPU 1 stream 7", "GPU 1 arrivals"),
    }
    assert {
        (start.name, start.start_ns, end.name, end.start_ns) for start, end in found.arrows
    } == {
        ("cudaMemcpyAsync", 2_000, "Memcpy HtoD", 4_000),
        ("cudaLaunchKernel", 24_000, "gemm", 29_000),
        ("cudaLaunchKernel", 33_000, "relu", 59_000),
        ("aten::copy_", 70_000, "Memcpy PtoP", 76_000),
        ("Memcpy PtoP", 76_000, "from GPU 0", 79_000),
    }
    details = {each.name: details for each, details in found.details.items()}
    for key in ("origin", "device", "stream"):  # with which opprof reads a Chrome export back
        details["gemm"].pop(key, None)
    assert details["gemm"] == {
        "op": "aten::linear",
        "range": "step",
        "launch_delay_ns": 5_000,
        "grid": "8 x 4 x 1",
        "block": "128 x 1 x 1",
    }
    assert details["Memcpy HtoD"].items() >= {"bytes": 40_000, "source": "host"}.items()
    assert found.samples == [("GPU 0 Allocated", 1_500, 40e3), ("GPU 0 Allocated", 21_000, 130e3)]


def test_hosts_stay_apart_on_one_clock_and_names_stay_text(read):
    profile = builders.two_hosts()
    found = read(profile)
    assert_has_every_event(found, profile)
    assert list(found.processes.values()) == [
        "python infer.py (a, rank 0, pid 41)",
        "python infer.py (b, rank 1, pid 41)",
    ]
    starts_ns = {each.name: each.start_ns for each in found.slices}
    assert (starts_ns["step"], starts_ns["early"]) == (0, 10**6) and set(AWKWARD_NAMES) < set(
        starts_ns
    )
    assert {"thread 41, overlap 1", "GPU 0 stream 7, overlap 1"} < {
        each.track for each in found.slices
    }


def overlapping_requests(starts_ns, durations_ns):
    events = np.zeros(len(starts_ns), EVENT)
    events["start_ns"], events["duration_ns"] = starts_ns, durations_ns
    return builders.profile({}, timeline=Timeline((Label("request", "range", "user"),), events))


def test_slices_that_overlap_at_random_all_come_back(read):
    generator = np.random.default_rng(0)
    profile = overlapping_requests(generator.integers(0, 3000, 500), generator.integers(0, 99, 500))
    found = read(profile)
    assert_has_every_event(found, profile)
    assert len({each.track for each in found.slices}) < 25  # tracks are used again


def test_the_work_is_linear_in_the_slices_however_many_overlap():
    def lines_run(count):
        profile, lines = overlapping_requests(np.arange(count), count), itertools.count()

        def trace(*_):
            next(lines)
            return trace

        previous = sys.gettrace()
        sys.settrace(trace)
        try:
            list(as_perfetto(profile))
        finally:
            sys.settrace(previous)
        return next(lines)

    assert lines_run(1000) < 4.2 * lines_run(250)


def test_missing_intervals_are_marked_and_no_arrow_points_back(read):
    work = [OnGpu("skewed", 5, 1, launch_ns=12)]
    found = read(
        Profile((builders.traced_process([Span("a", 10, 5)], work, [Missing(0, 4, "expired")]),))
    )
    assert ("missing events", "missing", "expired", 0, 4) in [each[1:] for each in found.slices]
    assert not found.arrows


def test_gpu_work_that_was_cut_off_is_marked(read):
    found = read(Profile((replace(builders.gpu_process(), gpu_is_partial=True),)))
    assert any("some GPU work may be lost" in each for each in found.slices)


@pytest.mark.usefixtures("no_automatic_gc")
def test_a_recording_with_phases(read):
    with opprof.profile() as run:
        for _ in range(50):
            with opprof.range("r"), opprof.op("a"), opprof.phase("compute"):
                pass
    found = read(run.result())
    assert_has_every_event(found, run.result())
    assert len(found.slices) == 150 and len({each.track for each in found.slices}) == 1


@needs_public_traces
def test_real_traces(read):
    profile = opprof.load(*(PUBLIC / f"{name}.json.gz" for name in ("nccl_rank0", "mi250_rocm")))
    found = read(profile)
    assert_has_every_event(found, profile)
    assert len(found.arrows) == 1204 + 16


def test_an_empty_profile(read):
    assert read(Profile()) == Read({}, [], {}, [], [])


def test_pprof_has_ops_and_phases_as_frames():
    ops = {"add\n": builders.totals([100] * 4, infershape=0.5), "t": builders.totals([7])}
    assert read_pprof(builders.profile(ops)) == {
        ("add\\n",): {"calls": 4},
        ("add\\n", "infershape"): {"time": 200},
        ("add\\n", "other"): {"time": 200},
        ("t",): {"calls": 1, "time": 7},
    }


def test_awkward_names_stay_text_in_pprof():
    ops = {name: builders.totals([10]) for name in AWKWARD_NAMES}
    assert set(read_pprof(builders.profile(ops))) == {(printable(name),) for name in ops}


def test_pprof_has_kernels_under_ops_even_when_their_events_are_gone():
    process = builders.gpu_process()
    stacks = read_pprof(Profile((process.expired_until(10**9), replace(process, id="two"))))
    assert stacks["step", "aten::linear", "gemm"] == {"gpu_calls": 2, "gpu_time": 60_000}
    assert stacks["(no op)", "Memset"] == {"gpu_calls": 2, "gpu_time": 2_000}
