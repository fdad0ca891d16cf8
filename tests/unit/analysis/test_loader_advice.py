"""Which fix a wait for data gets, from made-up figures. tests/programs/advice has real ones."""

import pytest

from opprof.analysis.profile import Profile
from opprof.model.environment import Environment
from opprof.model.loaders import Loader, LoaderWait
from opprof.model.thread_time import ThreadTime
from tests.support.builders import process, totals

SECOND = 10**9


def thread(on_cpu):
    busy_ns = round(on_cpu * SECOND)
    return {0: ThreadTime(0, SECOND, watched_ns=SECOND, on_cpu_ns=busy_ns, runnable_ns=0)}


def advice_for(wait, *, workers=0, on_cpu=1.0, worker_on_cpu=0.0, cpus=2, threads=1):
    main = process(
        {"model": totals([(SECOND - wait.wait_ns) // 20] * 20, compute=1)},
        loaders={Loader(0, "/app/train.py:41", workers): wait},
        thread_times=thread(on_cpu),
        environment=Environment(affinity=cpus, thread_counts={"torch": threads}),
    )
    others = [
        process(
            {"stack": totals([1000] * 9)}, id=str(pid), pid=pid, thread_times=thread(worker_on_cpu)
        )
        for pid in range(50, 50 + workers)
    ]
    advice = Profile((main, *others)).advice
    return [each for each in advice if each.rule in ("input-stall", "worker-restarts")]


def waiting(share, batches=20):
    return LoaderWait(batches, round(share * SECOND))


def test_workers_can_hide_all_of_a_wait_for_storage():
    [advice] = advice_for(waiting(0.75), on_cpu=0.25)
    assert "num_workers=4" in advice.fix and advice.site == "train.py:41"
    assert advice.most_gain == pytest.approx(4) and advice.changes_results


def test_loading_that_computes_gains_no_more_than_the_cpus_allow():
    [advice] = advice_for(waiting(0.9))
    assert "num_workers=2" in advice.fix and advice.most_gain == pytest.approx(2)


@pytest.mark.parametrize(
    ("wait", "machine"),
    [
        (waiting(0.9), {"cpus": 1}),
        (waiting(0.1), {"threads": 2}),
        (waiting(0.5, batches=5000), {}),
    ],
)
def test_no_advice_is_given_where_workers_would_not_help(wait, machine):
    assert advice_for(wait, **machine) == []


@pytest.mark.parametrize(
    ("worker_on_cpu", "cpus", "fix"),
    [(0.05, 2, "num_workers=8"), (1.0, 4, "num_workers=4"), (1.0, 2, "once, before the training")],
)
def test_more_workers_are_advised_only_if_they_would_find_a_cpu(worker_on_cpu, cpus, fix):
    machine = {"worker_on_cpu": worker_on_cpu, "cpus": cpus}
    [advice] = advice_for(waiting(0.75), workers=2, on_cpu=0.25, **machine)
    assert fix in advice.fix


def test_a_slow_first_batch_is_a_restart_only_if_later_ones_are_fast():
    [advice] = advice_for(LoaderWait(30, SECOND // 2, 10, SECOND // 2), workers=2, on_cpu=0.5)
    assert advice.rule == "worker-restarts" and advice.most_gain == pytest.approx(2)
    [advice] = advice_for(LoaderWait(30, SECOND // 2, 10, SECOND // 4), workers=2, on_cpu=0.5)
    assert advice.rule == "input-stall"
