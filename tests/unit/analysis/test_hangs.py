"""The rules for hangs, on made-up stalls. The real ones are in tests/integration/hangs."""

from dataclasses import replace

import pytest

from opprof import Profile
from opprof.formats.report.hangs import stack_lines
from opprof.model.stacks import Frame
from opprof.model.stalls import StalledThread
from tests.support.stalls import NOW, S, rank


def verdict(*processes, exit_code=None):
    return Profile(processes, exit_code=exit_code).verdict


def saving(seconds, **fields):
    return rank(0, seconds, made=6, function="save", wait="running", is_busy=True, **fields)


def test_a_busy_rank_holds_the_others_up_and_is_never_stuck():
    assert Profile((saving(20), rank(1, 20, "all_reduce"))).hang is None
    found = verdict(saving(40), rank(1, 40, "all_reduce"))
    assert (found.kind, found.code, found.rank) == ("waiting", "held-up", 0)
    assert found.text == (
        "Held up: Rank 1 has waited 40 s in all_reduce 7 at a.py:8. "
        "Rank 0 made 6, and is in save() at a.py:8. It is busy, so the wait may end."
    )
    assert verdict(saving(900), rank(1, 900, "all_reduce")).kind == "waiting"
    asleep = verdict(rank(0, 40, made=6, wait="sleep"), rank(1, 40, "all_reduce"))
    assert asleep.kind == "stuck" and "may end" not in asleep.text


def test_a_rank_that_has_others_work_for_it_is_busy_too():
    waiting = rank(0, 40, made=6, wait="event")
    [main] = waiting.stall.threads
    download = main._replace(tid=7, is_main=False, wait="input", since_ns=NOW)
    for awaited in (
        rank(0, 40, made=6, wait="child"),
        rank(0, 40, made=6, wait="io"),
        rank(0, 40, made=6, wait="sleep", worked_ns=NOW - S),
        rank(0, 40, made=6, wait="input", are_children_busy=True),
        replace(waiting, stall=replace(waiting.stall, threads=(main, download))),
    ):
        assert verdict(awaited, rank(1, 40, "barrier")).code == "held-up"


def test_a_busy_rank_does_not_hide_one_that_has_exited():
    gone = replace(rank(2, 0, made=6), stall=None, end_ns=NOW - 40 * S, exit_code=1)
    assert verdict(saving(40), rank(1, 40, "all_reduce"), gone).kind == "stuck"


def test_a_wait_as_long_as_earlier_ones_is_not_stuck():
    for seconds, is_stuck in ((70, False), (90, True)):
        asleep = rank(0, seconds, made=6, wait="sleep")
        found = verdict(asleep, rank(1, seconds, "all_reduce", usual_ns=40 * S))
        assert (found.kind == "stuck") == is_stuck


def test_waiting_for_a_rank_that_runs_ops_is_not_stuck():
    evaluating = replace(saving(0), stall=None)
    assert verdict(evaluating, rank(1, 500, "barrier")).kind != "stuck"


def test_one_node_alone_cannot_soon_tell():
    assert verdict(rank(2, 20, "all_reduce"), rank(3, 20, "all_reduce")).kind != "stuck"
    text = verdict(rank(2, 40, "all_reduce"), rank(3, 40, "all_reduce")).text
    assert text.startswith("Held up: Ranks 2 and 3 have waited 40 s") and "other nodes" in text


@pytest.mark.parametrize(("world_size", "kind"), [(None, "stuck"), (2, "stuck"), (4, "waiting")])
def test_the_first_node_is_stuck_only_if_it_has_all_the_ranks(world_size, kind):
    ranks = (replace(rank(each, 40, "all_reduce"), world_size=world_size) for each in (0, 1))
    assert verdict(*ranks).kind == kind


def test_the_stages_of_a_pipeline_are_no_mismatch():
    assert verdict(rank(0, 10, "send"), rank(1, 10, "recv")).kind != "stuck"
    assert "different collectives" in verdict(rank(0, 4, "barrier"), rank(1, 4, "gather")).text


def test_another_nodes_ranks_may_be_in_different_process_groups():
    ranks = rank(2, 40, "barrier", made=3), rank(3, 40, "all_reduce", made=9)
    assert verdict(*ranks).code == "held-up"


def test_a_rank_that_has_exited_is_named():
    gone = replace(saving(0), stall=None, end_ns=NOW - 9 * S, exit_code=1)
    found = verdict(gone, rank(1, 9, "all_reduce"))
    assert found.rank == 0 and "has exited with status 1" in found.text


def test_the_ranks_of_an_earlier_attempt_are_not_waited_for():
    earlier = replace(saving(0), id="earlier", pid=5, stall=None, end_ns=100 * S)
    later = [replace(each, start_ns=200 * S) for each in (saving(40), rank(1, 40, "all_reduce"))]
    assert [each.pid for each in verdict(earlier, *later).evidence["awaited"]] == [100]


@pytest.mark.parametrize(("exit_code", "is_stuck"), [(0, False), (130, True)])
def test_a_job_that_came_out_of_its_wait_was_stuck_only_if_it_failed(exit_code, is_stuck):
    waiter = replace(rank(1, 40, "all_reduce", outcome="moved"), open_calls=())
    found = verdict(saving(40, outcome="moved"), waiter, exit_code=exit_code)
    assert found.text.startswith("Held up when it ended: Rank 1 had waited") == is_stuck


def test_many_ranks_give_a_short_sentence():
    text = verdict(saving(40), *(rank(each, 40, "all_reduce") for each in range(1, 512))).text
    assert text.startswith("Held up: Ranks 1, 2, 3 and 508 more have waited") and len(text) < 160


def test_the_window_of_the_screen_keeps_the_verdict():
    profile = Profile((saving(40), rank(1, 40, "all_reduce")))
    assert profile.since(profile).verdict.text == profile.verdict.text


def test_a_functions_name_cannot_control_the_terminal():
    awaited = rank(0, 9, wait="sleep", function="\x1b[2Jsave")
    text = verdict(awaited, rank(1, 9, "barrier")).text
    assert "save" in text and "\x1b" not in "".join([text, *stack_lines([awaited])])


def test_the_standard_librarys_idle_threads_do_not_bury_the_stacks():
    waiter, feeds = rank(1, 9, "barrier"), (Frame("_feed", "/usr/lib/python3.11/queues.py", 2),)
    idle = StalledThread(7, "event", 0, frames=feeds)
    threads = (*waiter.stall.threads, idle, idle._replace(tid=8, wait="lock"))
    lines = stack_lines([replace(waiter, stall=replace(waiter.stall, threads=threads))])
    assert [line.split()[1] for line in lines if line.startswith("Thread")] == ["101", "8"]
    assert "more thread" not in "".join(lines)


@pytest.mark.parametrize(
    ("other", "seconds", "code"),
    [("input", 9, "deadlock"), ("sleep", 9, None), ("sleep", 40, "held-up")],
)
def test_waits_for_two_locks_may_be_a_chain_that_ends_at_a_slow_load(other, seconds, code):
    process = rank(0, seconds, wait="lock", made=0)
    [main] = process.stall.threads
    second = main._replace(tid=7, is_main=False, name="warm", lock=64)
    threads = (main, second, second._replace(tid=8, wait=other))
    found = verdict(replace(process, stall=replace(process.stall, threads=threads)))
    assert (found.code if "It is a deadlock unless" in found.text else None) == code
    assert (found.kind == "stuck") == (code == "deadlock")
