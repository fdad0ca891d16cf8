from dataclasses import replace

from opprof.analysis.profile import Profile
from opprof.analysis.replay import Replay
from opprof.model.timeline import Missing
from tests.support import builders
from tests.support.builders import Span
from tests.support.helpers import calls


def test_totals_hold_finished_work_and_the_timeline_what_has_begun():
    whole = Profile((builders.gpu_process(exit_code=0),))
    replay = Replay(whole)
    replay.advance_to(35_000)  # within aten::relu, and within the gemm
    totals, [process] = replay.totals(), replay.profile().processes
    assert calls(totals) == {"aten::to": 1, "aten::linear": 1} and totals.duration_ns == 35_000
    assert (totals.gpu.kernels.calls, totals.gpu.memcpys.total_ns) == (0, 4000)
    assert process.gpu.events["start_ns"].tolist() == [4000, 29_000] and process.exit_code is None
    replay.advance_to(10**18)
    assert replay.totals().gpu == whole.gpu and replay.totals().processes[0].exit_code == 0


def test_calls_that_the_timeline_does_not_hold_in_full_are_left_out_with_a_warning():
    spans = [Span("a", at, 10) for at in (0, 100, 200, 300)]
    process = builders.traced_process(spans, missing=[Missing(205, 250, "lost", 0)])
    replay = Replay(Profile((process.expired_until(50),)))
    replay.advance_to(replay.end_ns)
    assert replay.start_ns == 50 and calls(replay.totals()) == {"a": 2}
    assert "only the 2 of 4 calls" in replay.totals().warnings[0]


def test_hosts_are_played_by_their_wall_clocks():
    early = builders.traced_process([Span("a", 900, 10)], start_ns=900, wall_offset_ns=1000)
    late = replace(early, id="late", wall_offset_ns=5000)
    replay = Replay(Profile((late, early)))
    replay.advance_to(2000)
    assert [each.id for each in replay.totals().processes] == [early.id]
