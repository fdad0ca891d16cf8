"""How close the estimate comes is a matter for scripts/bench."""

import pytest

import opprof
from opprof.formats.table import as_table
from opprof.model.keys import OpKey, OpName
from opprof.model.thread_time import ThreadTime
from opprof.tui.feed import SavedFeed
from tests import builders
from tests.helpers import ROOT, python, report_json
from tests.tui.viewer import on_screen

MARKS = """
import opprof
for _ in range(20_000):
    with opprof.op("op"): pass
"""


def with_hooks_taking(hook_ns):
    ops = {OpKey(OpName("op", "torch"), 1): builders.totals([500])}
    time = ThreadTime(0, 1100, hook_ns=hook_ns)
    return opprof.Profile((builders.process(ops, thread_times={1: time}),))


@pytest.mark.parametrize(
    ("hook_ns", "overhead", "words"),
    [
        (100, 0.1, "overhead ≈10%"),
        (1, 1 / 1099, "overhead <1%"),
        (None, None, ""),
        (1100, None, ""),
    ],
)
def test_it_is_relative_to_the_time_without_opprof(hook_ns, overhead, words):
    profile = with_hooks_taking(hook_ns)
    assert profile.overhead == overhead
    heading = as_table(profile, profile.rows(), "op").splitlines()[0]
    assert "".join(heading.partition("overhead")[1:]) == words


@on_screen(lambda: SavedFeed(with_hooks_taking(100)), size=(80, 24))
async def test_it_is_in_the_header(viewer):
    assert "overhead ≈10%" in (await viewer.lines())[0]


def test_a_recording_keeps_it(record, snapshot):
    overhead = record(python(MARKS)).profile.overhead
    assert overhead > 0 and report_json(snapshot)["overhead"] == overhead


def test_there_is_none_before_a_hook_has_been_timed():
    with opprof.profile():
        exec(MARKS)
    with opprof.profile() as short, opprof.op("op"):
        pass
    assert short.result().overhead is None
    assert opprof.load(ROOT / "tests" / "fixtures" / "cpu_only.opprof").overhead is None
