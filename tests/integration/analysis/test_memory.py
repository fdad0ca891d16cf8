"""Resident memory and leaks, in real programs."""

import contextlib
import signal

import pytest

from tests.support.helpers import OPPROF, cli, program_command, python, report_json
from tests.support.terminal import Terminal

MIB = 2**20
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def leak_advice(profile):
    return next((each for each in profile.advice if each.rule == "memory-growth"), None)


@pytest.fixture(scope="module")
def losses(tmp_path_factory):
    """The snapshots of a program that keeps its losses until it is killed, and of its cure."""
    folder = tmp_path_factory.mktemp("losses")
    for ending, status in (("killed", -signal.SIGKILL), ("cured", 0)):
        command = program_command("memory_cases", "keeps_losses", ending)
        result = cli("record", "--memory", "-o", folder / ending, "--", *command, env=ONE_THREAD)
        assert result.returncode == status, result.stderr
    return folder / "killed", folder / "cured"


def test_a_killed_program_leaves_the_line_and_layer_that_leaked(losses):
    report = report_json(losses[0])
    [use] = report["memory_use"]
    row = use["tensors"]["lines"][0]
    assert (row["source"], row["layer"]) == ("loss = net(batch).sum()", "1")
    assert row["live_bytes"] == row["bytes_at_peak"] == 120 * MIB
    assert row["growth"]["is_steady"]
    assert row["growth"]["bytes_per_step"] == pytest.approx(MIB, rel=0.05)
    assert use["peak_rss_bytes"] >= use["tensors"]["devices"][0]["peak_bytes"] > 120 * MIB
    advice = report["advice"][0]
    assert (advice["rule"], advice["site"]) == ("memory-growth", row["site"])
    assert "will run out in" in advice["text"]


def test_its_cure_has_no_growth(losses):
    report = report_json(losses[1])
    [use] = report["memory_use"]
    assert use["leak"] is None and use["tensors"]["devices"][0]["growth"]["bytes_per_step"] == 0
    assert not any(row["growth"]["is_steady"] for row in use["tensors"]["lines"])
    assert "memory-growth" not in [each["rule"] for each in report["advice"]]


def test_the_diff_shows_that_the_growth_has_stopped(losses):
    lines = [" ".join(line.split()) for line in cli("diff", *losses).stdout.splitlines()]
    [sentence] = [line for line in lines if line.startswith("Memory: peak RSS")]
    assert sentence.endswith("MB/step → none.")
    assert not [line for line in lines if line.startswith("aten::tanh – →")]
    [row] = [line for line in lines if " in layer 1 " in line]
    assert row.startswith("memory_cases.py:") and "126 → " in row and row.endswith("MB stopped")


def test_a_leak_outside_tensors_is_measured_and_blames_no_line(record):
    profile = record(program_command("memory_cases", "keeps_bytes"), env=ONE_THREAD).profile
    assert profile.memory_use[0].leak.bytes_per_step == pytest.approx(500_000, rel=0.1)
    advice = leak_advice(profile)
    assert advice.site is None and "tracemalloc" in advice.fix


@pytest.mark.parametrize("flags", [(), ("--memory",)])
@pytest.mark.parametrize("case", ["fills_a_window", "fills_a_static_cache", "serves_requests"])
def test_a_cache_is_not_a_leak(record, case, flags):
    profile = record(program_command("memory_cases", case), *flags, env=ONE_THREAD).profile
    [use] = profile.memory_use
    sizes = [each.low_bytes for each in use.memory.held]
    assert max(sizes) - min(sizes) > 32_000_000
    assert use.leak is None and leak_advice(profile) is None


def test_the_peak_is_the_kernels_own_even_between_two_polls(record):
    code = """
import numpy, time
for size in (1, 200_000_000, 1):
    (numpy.ones(size, "u1") > 0).any()
    time.sleep(0.5)
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    profile, stdout, _ = record(python(code))
    [use] = profile.memory_use
    assert use.peak_rss_bytes == pytest.approx(int(stdout) * 1024, rel=0.01)
    assert use.rss_bytes < use.peak_rss_bytes - 300_000_000


def test_tensors_can_be_followed_from_the_screen():
    command = [*OPPROF, "top", "--", *program_command("memory_cases", "holds_one_array")]
    with contextlib.closing(Terminal(command, size=(120, 30), env=ONE_THREAD)) as terminal:
        terminal.wait_for("numpy.add", "RSS")
        terminal.type("8")
        terminal.wait_for("m follows every tensor from now on")
        terminal.type("m")
        terminal.wait_for("vector = vector + step", "peak 2.00 MB")
        terminal.type("qy")
        terminal.finish()
