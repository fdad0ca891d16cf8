"""The rules about threads and page faults, on simulated machines that the tests cannot have."""

import math

import numpy as np
import pytest

import opprof
from opprof.model.cpu_use import CpuUse
from opprof.model.environment import Environment
from opprof.model.keys import OpKey, OpName
from opprof.model.memory import Level, Memory
from opprof.model.process import Process
from opprof.model.thread_time import ThreadTime
from opprof.model.totals import Timing, Totals

SECOND = 10**9
_CALLS_NS = np.full(900, 1_000_000)


def advice_for(
    *,
    threads,
    wanted,
    used,
    idle,
    cores=8,
    quota=math.inf,
    op="aten::mm",
    memory=None,
    on_cpu=None,
    calls_ns=_CALLS_NS,
    exit_ns=0,
    **time,
):
    """One second, with 900 calls of 1 ms, on a machine with eight CPUs."""
    on_cpu_ns = round(SECOND * (on_cpu or used / wanted))
    totals = Totals.of(calls_ns, {"compute": Timing.of(calls_ns)})
    process = Process(
        *("id", 1, "host", ("python",)),
        end_ns=SECOND + exit_ns,
        threads=(1,),
        ops={OpKey(OpName(op, "torch"), 0, None): totals},
        thread_times={0: ThreadTime(0, SECOND, SECOND, on_cpu_ns, SECOND - on_cpu_ns, **time)},
        cpu_use=CpuUse(*(round(SECOND * each) for each in (1, used, wanted - used, idle))),
        environment=Environment(
            affinity=8, cpu_quota=quota, cores=cores, thread_counts={"torch": threads}
        ),
        memory=memory,
    )
    return {each.rule: each for each in opprof.Profile((process,)).advice}


def counts_of(advice):
    return [each.get("OMP_NUM_THREADS") for each in advice.settings]


def test_idle_cores_are_offered_with_a_linear_bound():
    advice = advice_for(threads=1, wanted=1, used=1, idle=6.9)["threads-unused"]
    assert counts_of(advice) == ["8", "4"]
    assert advice.most_gain == pytest.approx(1 / (0.1 + 0.9 / 8))
    limited = advice_for(threads=1, wanted=1, used=1, idle=7, quota=2.5)["threads-unused"]
    assert counts_of(limited) == ["2"]


@pytest.mark.parametrize(
    "machine",
    [
        {"threads": 4, "wanted": 4, "used": 4, "idle": 4, "cores": 4},  # hardware threads
        {"threads": 1, "wanted": 1, "used": 1, "idle": 0.2},  # the others are taken
        {"threads": 1, "wanted": 1, "used": 1, "idle": 7, "op": "aten::index"},
        {"threads": 8, "wanted": 8, "used": 8, "idle": 0},
        {"threads": 8, "wanted": 8, "used": 4, "idle": 0},  # neighbours, but no spinning
        {"threads": 8, "wanted": 13, "used": 8, "idle": 0, "on_cpu": 0.92},  # the others only yield
    ],
)
def test_a_fitting_count_gets_no_advice(machine):
    assert advice_for(**machine) == {}


@pytest.mark.parametrize("exit_ns", [0, 2 * SECOND])
def test_a_lone_thread_among_busy_neighbours_is_not_a_pool(exit_ns):
    # A few long calls among short ones look like spinning.
    calls_ns = np.repeat([50_000, 2_500_000], [600, 300])
    machine = {"threads": 1, "wanted": 1, "used": 0.6, "idle": 0}
    assert advice_for(**machine, calls_ns=calls_ns, exit_ns=exit_ns) == {}


def test_a_quota_decides_the_count():
    advice = advice_for(threads=8, wanted=8, used=2, idle=6, quota=2)["threads-oversubscribed"]
    assert "8.0 threads compete for a quota of 2 CPUs" in advice.text
    assert counts_of(advice) == ["2", None] and advice.settings[1]["OMP_WAIT_POLICY"] == "PASSIVE"


def test_a_second_pool_is_told_to_sleep():
    advice = advice_for(threads=8, wanted=15, used=8, idle=0)["threads-oversubscribed"]
    assert counts_of(advice) == [None] and "OPENBLAS_THREAD_TIMEOUT" in advice.fix


def test_page_faults_count_only_if_malloc_could_avoid_them():
    run = {"threads": 1, "wanted": 1, "used": 1, "idle": 0, "system_ns": SECOND // 2}
    assert "page-faults" in advice_for(**run, minor_faults=200_000)
    assert "page-faults" not in advice_for(**run, minor_faults=2000)
    assert "page-faults" not in advice_for(**run, minor_faults=200_000, major_faults=5000)
    grown = Memory(held=(Level(0, 0, 0, 0), Level(SECOND, 0, 800 << 20, 800 << 20)))
    assert "page-faults" not in advice_for(**run, minor_faults=200_000, memory=grown)
