"""Replays of real recordings."""

from opprof.analysis.replay import Replay
from tests.support.helpers import calls, python

NESTED_MARKS = """
import opprof
for step in range(50):
    with opprof.range("step"), opprof.op("outer"):
        with opprof.phase("infershape"): pass
        with opprof.op("inner"):
            if step % 2:
                with opprof.phase("compute"): sum(range(99))
        with opprof.phase("infershape"): pass
"""


def test_a_replay_ends_with_the_totals_that_the_program_kept(record):
    profile = record(python(NESTED_MARKS)).profile
    replay, counts = Replay(profile), []
    first_ns, last_ns = (each(profile.processes[0].timeline.ends_ns) for each in (min, max))
    for time_ns in range(first_ns, last_ns, (last_ns - first_ns) // 7):
        replay.advance_to(time_ns + profile.processes[0].wall_offset_ns)
        counts.append(calls(replay.totals()).get("inner", 0))
    assert counts == sorted(counts) and len(set(counts)) > 2
    replay.advance_to(replay.end_ns)
    [played], [recorded] = replay.totals().processes, profile.processes
    assert played.ops == recorded.ops and not replay.totals().warnings
    assert replay.totals().ranges == profile.ranges
