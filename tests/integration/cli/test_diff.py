import json
from dataclasses import replace

import pytest

from tests.support import builders, published
from tests.support.helpers import assert_one_message, cli, report_json


@pytest.fixture
def diff(tmp_path):
    def diff(before, after, *flags):
        before.save(tmp_path / "before")
        (tmp_path / "after").unlink(missing_ok=True)  # an empty profile replaces no file
        after.save(tmp_path / "after")
        return cli("diff", "before", "after", *flags, cwd=tmp_path)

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
    assert ops["cos_sim"]["before"] == report_json(tmp_path / "before")["ops"][-1]
    assert ops["cos_sim"]["change"] == pytest.approx(3.66502 / 5.63966 - 1)
    assert (ops["cos_sim"]["framework"], ops["cos_sim"]["verdict"]) == ("user", "faster")
    assert [ops["new"][key] for key in ("before", "change", "verdict")] == [None, None, "added"]


def test_the_table_has_calls_averages_phases_and_changed_counts(diff):
    table = published.PHASES
    after = published.profile(table | {"sum": (20000, 91.3, 43.26), "fc": (40000, 694.3, 539.5)})
    result = diff(published.profile(table), after)
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert result.returncode == 0 and lines[0].startswith("Drift: +0.0%")
    assert lines[1] == "Time in ops: +11.0%, the sum of Effect."
    assert lines[4] == "fc 20,000 → 40,000 17.4 → 17.4 µs +0.0% +0.0% +13.7% same, calls changed"
    assert lines[5] == "sum 20,000 8.06 → 4.57 µs -43.3% -43.3% -2.8% faster (infershape)"
    assert "sum 3.49 µs → – 2.16 → 2.16 µs 2.40 → 2.40 µs" in lines
    assert (
        lines[-1]
        == "Calls of fc for equal work: +100.0%. That alone changes the time in ops by +13.7%."
    )


@pytest.mark.parametrize(
    ("after", "flags", "status"),
    [
        (scaled(1, fc=1.2), "", 0),
        (scaled(1, fc=1.2), "--fail-above 10", 1),
        (scaled(1, fc=1.2), "--fail-above 25%", 0),
        (scaled(1, fc=0.5), "--fail-above 0", 0),
        (scaled(1.04, fc=1.04), "--fail-above 1", 0),
        (scaled(1.18, fc=1.18), "--fail-above 20", 1),
        (scaled(1.18, fc=1.18), "--fail-above 20 --ignore-drift", 0),
        (scaled(1.3), "--fail-above 10", 1),
        (scaled(1.3), "--fail-above 10 --ignore-drift", 0),
        (scaled(1.3, fc=1.2), "--fail-above 10 --ignore-drift", 1),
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
