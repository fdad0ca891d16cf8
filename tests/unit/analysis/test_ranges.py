"""The latencies of ranges, in every view."""

import csv
import io
import json
import time

import numpy as np
import pytest

import opprof
from opprof.cli import main
from opprof.model.keys import OpKey, OpName, RangeKey
from opprof.session.feed import SavedFeed
from tests.support import builders
from tests.support.viewer import on_screen


def test_percentiles_lie_between_stopwatches_inside_and_outside_the_range():
    inside, outside = [], []
    with opprof.profile(frameworks="none") as run:
        for number in range(100):
            before = time.monotonic_ns()
            with opprof.range("request"):
                start = time.monotonic_ns()
                time.sleep(0.02 if number % 20 == 0 else 0.001)
                inside.append(time.monotonic_ns() - start)
            outside.append(time.monotonic_ns() - before)
    request = run.result().ranges["request"]
    for percent, found in ((50, request.p50_ns), (99, request.p99_ns)):
        low = np.percentile(inside, percent, method="lower")
        high = np.percentile(outside, percent, method="higher")
        assert low * 0.95 <= found <= high * 1.05


def two_threads():
    """The median of all requests is on one thread, and the slow ones are on the other."""
    ranges = {
        RangeKey("request", 0): builders.totals([1000] * 90),
        RangeKey("request", 1): builders.totals([50_000] * 10),
        RangeKey("db_wait", 0): builders.totals([7000] * 3),
    }
    ops = {OpKey(OpName("a", "user"), 0, "request"): builders.totals([10])}
    return builders.profile(ops | {"b": builders.totals([5])}, ranges=ranges)


def test_the_report_has_them_in_every_format(snapshot, capsys):
    two_threads().save(snapshot)

    def printed(*options):
        assert main(["report", str(snapshot), *options]) == 0
        return capsys.readouterr().out

    request = json.loads(printed("--format", "json"))["ranges"][0]
    assert (request["p50_ns"], request["p99_ns"]) == pytest.approx((1000, 50_000), rel=0.04)
    within, outside = csv.DictReader(io.StringIO(printed("--format", "csv", "--by", "range")))
    for key in ("calls", "total_ns", "p50_ns", "p99_ns"):
        assert (within[f"range_{key}"], outside[f"range_{key}"]) == (str(request[key]), "")
    titles, _, waiting = (line.split() for line in printed().splitlines()[-3:])
    assert titles[-2:] == ["p50", "p99"] and waiting[-4:] == ["7.00", "µs"] * 2


@on_screen(lambda: SavedFeed(two_threads()))
async def test_the_screen_has_them_even_for_a_range_without_ops(viewer):
    await viewer.press("g", "g")
    assert "in 100 calls, p50 1.0" in await viewer.line_with("range request")
    assert "in 3 calls, p50 7.00 µs, p99 7.00 µs" in await viewer.line_with("range db_wait")
