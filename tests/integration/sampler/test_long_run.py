import opprof
from opprof.model.keys import OpName
from opprof.model.timeline import MAX_EVENTS
from tests.support.helpers import python


def test_a_long_run_has_a_capped_timeline_and_slices_that_add_up(record, snapshot):
    code = "import opprof\nfor n in range(2_000_000):\n  with opprof.op('a'): pass\n"
    [process] = record(python(code + "with opprof.op('last'): pass")).profile.processes
    timeline, sliced = process.timeline, process.slices.ops[OpName("a", "user")]
    assert 0.99 * MAX_EVENTS < len(timeline.events) <= MAX_EVENTS
    assert timeline.labels[timeline.events["label"][-1]].name == "last"
    whole = opprof.Profile((process,)).ops["a"]
    assert (sum(sliced.calls), sum(sliced.total_ns)) == (2_000_000, whole.total_ns)
    assert len(sliced.calls) > 2 and snapshot.stat().st_size < 20 * MAX_EVENTS
