"""The verdict, slow steps, the timeline and the exports name what took the time between ops."""

import json
import os
from pathlib import Path

import pytest

from opprof.model.counters import PAGE_FAULTS, THROTTLED
from opprof.sampler.system import cgroups
from opprof.sampler.system.kernel_counters import KernelCounters
from opprof.session.feed import SavedFeed
from tests.support.helpers import cli, program_command, report_json
from tests.support.viewer import on_screen


def test_a_collection_explains_a_slow_step_as_the_programs_callbacks_time_it(record, snapshot):
    profile, stdout, _ = record(program_command("spiking", "collections"))
    own_ns = json.loads(stdout)["collections_ns"]
    document = report_json(snapshot)
    # The program's callback comes after opprof's, so its figures are a little late at both ends.
    excesses = [each["excess"] for each in document["steps"]["slowest"]]
    assert excesses[0]["pause"] == {"kind": "gc", "name": "full garbage collection"}
    assert excesses[0]["ns"] == pytest.approx(max(own_ns), rel=0.2)
    [time] = profile.processes[0].thread_times.values()
    assert time.paused_ns("gc") == pytest.approx(sum(own_ns), rel=0.2)
    verdict = document["verdict"]
    assert verdict["causes"]["gc"] == pytest.approx(
        verdict["between_ops"]["gc_ns"] / verdict["wall_ns"]
    )
    assert sum(verdict["causes"].values()) == pytest.approx(1)
    assert verdict["between_ops"]["compile_ns"] is None
    # The heap grows, so a slow run gets a leak check, which takes the GIL for a moment to start.
    has_leak_check = profile.processes[0].memory.tensors is not None
    [steady_time] = profile.steady.processes[0].thread_times.values()
    gil_ns = steady_time.paused_ns("gil") if has_leak_check else 0
    assert verdict["between_ops"]["gil_ns"] == gil_ns
    report = cli("report", snapshot).stdout
    assert "in full garbage collection" in report and "garbage" in verdict["text"]

    exported = snapshot.with_suffix(".json")
    assert cli("export", "--format", "chrome", snapshot, "-o", exported).returncode == 0
    events = json.loads(exported.read_text())["traceEvents"]
    longest_us = max(each["dur"] for each in events if each["name"] == "full garbage collection")
    assert longest_us * 1000 == pytest.approx(excesses[0]["ns"], abs=1000)

    @on_screen(lambda: SavedFeed(profile), size=(120, 30))
    async def look(viewer):
        await viewer.press("2", "0")
        assert await viewer.line_with("pauses")
        await viewer.press("6")
        assert await viewer.line_with("in full garbage collection")

    look()


def test_the_verdict_names_the_thread_that_holds_the_gil(record):
    profile, stdout, _ = record(program_command("spiking", "gil"))
    verdict = profile.verdict
    assert (verdict.kind, verdict.code) == ("waiting", "paused")
    assert f"thread {json.loads(stdout)['holder']} (feeder) runs at spiking.py:" in verdict.text
    assert verdict.causes["gil"] > 0.5 and verdict.causes.get("asleep", 0) < 0.25


def test_page_faults_have_a_count_and_the_systems_time(record, snapshot):
    profile, stdout, _ = record(program_command("spiking", "faults"))
    [process] = profile.processes
    [time] = process.thread_times.values()
    # The thread is read only now and then, so the first and last faults are missed.
    own = json.loads(stdout)["faults"]
    assert own / 2 < time.minor_faults <= own + 1000
    assert time.system_ns > 0 and PAGE_FAULTS in {each.name for each in process.counters}
    assert "page faults a second" in profile.verdict.text
    slowest = report_json(snapshot)["steps"]["slowest"][0]
    assert slowest["number"] == 21
    assert slowest["excess"]["page_faults"] == pytest.approx(own * 60 / 118, rel=0.5)


@pytest.fixture
def small_quota():
    """A real cgroup with a tenth of a CPU, under the test's own."""
    folders = cgroups.cpu_folders(os.getpid())
    group = Path(folders[0] if folders else "/nonexistent", f"opprof-test-{os.getpid()}")
    try:
        group.mkdir()
    except OSError:
        pytest.skip("no cgroup can be made here")
    try:
        limits = {"cpu.max": "10000 100000", "cpu.cfs_quota_us": "10000"}
        if not (name := next((each for each in limits if (group / each).exists()), None)):
            pytest.skip("the CPU controller is not available here")
        (group / name).write_text(limits[name])
        yield group
    finally:
        group.rmdir()


def test_a_quota_is_named_as_throttling(record, small_quota):
    profile, _, _ = record(program_command("spiking", "busy", small_quota / "cgroup.procs"))
    verdict = profile.verdict
    assert (verdict.kind, verdict.code) == ("starved", "throttled")
    assert THROTTLED in {each.name for each in profile.processes[0].counters}
    assert profile.steps.excess_of(profile.steps.slowest[0]).throttled_ns > 0


@pytest.mark.parametrize(
    ("counted_ms", "on_cpu_ms", "shares"),
    [(90, 10, [80, 100]), (400, 50, [0, 100])],  # on one CPU, and summed over many
)
def test_a_simulated_pause_of_two_intervals_is_throttling_in_both(counted_ms, on_cpu_ms, shares):
    counters = KernelCounters(os.getpid())
    counters.throttled_ns = iter([0, 0, counted_ms * 10**6]).__next__
    for now_ms, new_on_cpu_ms in ((0, 0), (50, on_cpu_ms), (100, 0)):
        counters.add(now_ms * 10**6, 0, new_on_cpu_ms * 10**6)
    [series] = counters.series()
    assert series.values[:-1].tolist() == pytest.approx(shares)


def test_throttling_is_read_from_simulated_cgroups_of_version_2(tmp_path, monkeypatch):
    inner = tmp_path / "pod"
    inner.mkdir()
    for folder, limit, throttled_us in ((inner, "max", 5), (tmp_path, "50000", 70)):
        (folder / "cpu.max").write_text(f"{limit} 100000\n")
        (folder / "cpu.stat").write_text(f"usage_usec 9\nthrottled_usec {throttled_us}\n")
    monkeypatch.setattr(cgroups, "cpu_folders", lambda _: [inner, tmp_path])
    assert KernelCounters(os.getpid()).throttled_ns() == 70_000
    monkeypatch.setattr(cgroups, "cpu_folders", lambda _: [])
    assert KernelCounters(os.getpid()).throttled_ns() is None
