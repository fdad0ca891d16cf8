import json
import subprocess
from dataclasses import replace

import pytest
from rich.cells import cell_len

from opprof.cli import main
from opprof.model.environment import Environment
from opprof.model.warnings import Warn
from tests.support import builders, published
from tests.support.helpers import assert_one_message, cli, report_json


@pytest.fixture
def diff(tmp_path, capfd):
    def diff(before, after, *flags):
        before.save(tmp_path / "before")
        (tmp_path / "after").unlink(missing_ok=True)  # an empty profile replaces no file
        after.save(tmp_path / "after")
        status = main(["diff", *map(str, (tmp_path / "before", tmp_path / "after", *flags))])
        return subprocess.CompletedProcess(flags, status, *capfd.readouterr())

    return diff


def scaled(factor, **single_ops):
    return published.profile(
        {
            name: (calls, total * factor * single_ops.get(name, 1))
            for name, (calls, total) in published.BEFORE.items()
        }
    )


def test_json_follows_the_contract(diff, tmp_path):
    after = published.profile({"new": (1, 0.001), **published.AFTER})
    document = json.loads(diff(scaled(1), after, "--format", "json").stdout)
    ops = {op["name"]: op for op in document["ops"]}
    assert document["schema"] == 1 and document["drift"] == pytest.approx(-0.02, abs=0.001)
    assert ops["cos_sim"]["before"].items() <= report_json(tmp_path / "before")["ops"][-1].items()
    assert ops["cos_sim"]["change"] == pytest.approx(3.66502 / 5.63966 - 1)
    assert (ops["cos_sim"]["framework"], ops["cos_sim"]["verdict"]) == ("user", "faster")
    assert [ops["new"][key] for key in ("before", "change", "verdict")] == [None, None, "added"]


def test_one_op_is_shown_with_its_phases(diff):
    table = published.PHASES
    after = published.profile(table | {"sum": (20000, 91.3, 43.26)})
    result = diff(published.profile(table), after, "--op", "sum")
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert lines[0] == "The same: time per call 5.37 → 5.22 µs, -2.8%, noise ±9%."
    assert lines[3] == "sum 20,000 8.06 → 4.57 µs -43.3% -2.8% faster (infershape)"
    assert lines[-3:] == [
        "infershape 3.49 µs → –",
        "compute 2.16 → 2.16 µs",
        "other 2.40 → 2.40 µs",
    ]
    assert_one_message(diff(after, after, "--op", "Soft"), "Did you mean softsign?")


def test_the_default_output_fits_a_screen_and_a_limit_shows_more(diff):
    def run(ns, note):
        ops = {f"{'long_name_' * 9}{n}": builders.totals([ns * n] * ns) for n in range(1, 40)}
        warnings = tuple(Warn.AGENT.of(note=f"{note} {n} " * 40) for n in range(5))
        variables = {f"VARIABLE_{n}": note for n in range(30)}
        environment = Environment(python=note, variables=variables)
        return builders.profile(ops, warnings=warnings, environment=environment)

    runs = run(900, "old"), run(20_000, "new")
    lines = diff(*runs).stdout.splitlines()
    assert len(lines) < 24 and max(map(cell_len, lines)) <= 80
    assert any(line.startswith("Changed: python old → new; VARIABLE_0") for line in lines)
    everything = diff(*runs, "--limit", 50).stdout
    assert everything.count("long_") >= 39 and everything.count("Warning") == 10
    assert len(json.loads(diff(*runs, "--limit", 3, "--format", "json").stdout)["ops"]) == 3


@pytest.mark.parametrize(
    ("after", "flags", "status"),
    [
        (scaled(1, hash=1.6), "", 0),
        (scaled(1, hash=1.6), "--fail-above 10", 1),
        (scaled(1, hash=1.6), "--fail-above 25%", 0),
        (scaled(1, cos_sim=2), "--fail-above 10", 0),
        (scaled(1, cos_sim=2), "--fail-above 10 --op cos_sim", 1),
        (scaled(1, hash=1.6), "--fail-above 10 --op user:fc", 0),
        (scaled(1, fc=0.5), "--fail-above 0", 0),
        (scaled(0.5, fc=2), "--fail-above 10", 0),
        (scaled(1.04), "--fail-above 1", 0),
        (scaled(1.3), "--fail-above 10", 1),
        (scaled(1.3), "--fail-above 10 --op fc", 1),
        (scaled(1.3), "--fail-above 10 --ignore-drift", 0),
        (scaled(1.3), "--fail-above 10 --ignore-drift --op fc", 0),
        (scaled(1.3, hash=1.4), "--fail-above 10 --ignore-drift", 1),
    ],
)
def test_the_threshold(diff, after, flags, status):
    result = diff(scaled(1), after, *flags.split())
    assert result.returncode == status and ("over the threshold" in result.stderr) == bool(status)


def test_what_cannot_be_compared_is_an_error_not_a_pass(diff, tmp_path):
    assert_one_message(diff(scaled(1), replace(scaled(1), nested=True)), "--nested")
    started = cli("top", "--baseline", "after", "--", "echo", "started", cwd=tmp_path)
    assert_one_message(started, "--nested")
    assert_one_message(diff(scaled(1), builders.profile({}), "--fail-above", 5), "no ops")
    other = builders.profile({"other": builders.totals([9] * 5)})
    assert_one_message(diff(scaled(1), other), "cannot tell which run is faster")
    mostly_new = published.profile(published.BEFORE | {"new": (10, 900)})
    assert_one_message(diff(scaled(1), mostly_new, "--fail-above", 5), "too few ops")
    assert_one_message(diff(other, other, "--op", "other", "--fail-above", 5), "10 calls")
    assert_one_message(diff(scaled(1), scaled(1), "--ignore-drift"), "--fail-above")
    assert_one_message(diff(scaled(1), scaled(1), "--fail-above", "much"), "percentage")


def test_awkward_names_stay_text(diff):
    profile = builders.profile({name: builders.totals([9]) for name in builders.AWKWARD_NAMES})
    output = diff(profile, profile).stdout
    assert "\x1b" not in output and "line\\nbreak" in output


def test_top_without_a_terminal_prints_the_diff_from_its_baseline(diff, tmp_path):
    expected = diff(scaled(1), scaled(1, fc=2)).stdout
    assert cli("top", "--baseline", "before", "after", cwd=tmp_path).stdout.endswith(expected)


def test_real_runs_of_different_lengths_are_compared_per_unit_of_work(tmp_path):
    """The verdicts rest on timing, so scripts/bench counts those."""
    cli("demo", "--repeat", 200, "-o", "before", cwd=tmp_path)
    cli("demo", "--repeat", 400, "-o", "after", "--cache-shapes", cwd=tmp_path)
    document = json.loads(cli("diff", "before", "after", "--format", "json", cwd=tmp_path).stdout)
    [cos_sim] = [op for op in document["ops"] if op["name"] == "cos_sim"]
    assert document["work_ratio"] == 2 and document["drift"] is not None
    assert cos_sim["after"]["infershape_ns"] > 0 and cos_sim["before"]["infershape_ns"] > 0
    assert all(op["noise"] > 0 and op["calls_change"] is None for op in document["ops"])
