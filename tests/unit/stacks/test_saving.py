from dataclasses import replace

import numpy as np
import pytest

from opprof.analysis.profile import Profile
from opprof.formats.snapshot.messages import from_message, to_message
from opprof.model.counters import CounterSeries
from opprof.model.stacks import BETWEEN, MIXED, Frame
from tests.support import builders
from tests.support.exports import read_chrome, read_perfetto, read_pprof
from tests.support.made_up_stacks import LINEAR, MAIN, SECOND, TORCH, in_op, own, stacks

STEP = own("step", 10)
SAMPLED = stacks(
    [
        ((MAIN, STEP, TORCH), in_op(LINEAR, "compute"), 2),
        ((MAIN, STEP), MIXED, 3),
        ((MAIN, own("hot", 3)), BETWEEN, 4),
        ((MAIN, own("hot", 4)), MIXED, 1),
    ],
    [(STEP, LINEAR, "compute", 3)],
    idle=[((own("watch", 50),), BETWEEN, 10)],
    block_ends={"/app/infer.py:7": 9},
    unsited_ns=5,
)
PROFILE = builders.profile({}, stacks=SAMPLED)


def test_a_snapshot_keeps_them_all():
    awkward = [((Frame(name, name, 1),), BETWEEN, 1) for name in builders.AWKWARD_NAMES]
    for sampled in (SAMPLED, stacks(awkward, problem="why")):
        read = from_message(to_message(builders.profile({}, stacks=sampled)))
        assert read.processes[0].stacks == sampled


@pytest.mark.parametrize(
    "damage",
    [
        lambda stacks: stacks.stack_parents.__setitem__(0, 0),
        lambda stacks: stacks.stack_frames.__setitem__(0, 99),
        lambda stacks: stacks.stack_frames.pop(),
        lambda stacks: stacks.interval_stacks.__setitem__(0, 99),
        lambda stacks: stacks.interval_threads.__setitem__(0, 99),
        lambda stacks: stacks.sums.append(stacks.sums[0]),
        lambda stacks: setattr(stacks.sums[0], "stack", -2),
        lambda stacks: setattr(stacks.sums[0], "thread", 9),
        lambda stacks: setattr(stacks.sums[0], "activity", 9),
        lambda stacks: setattr(stacks.sums[0], "time_ns", 0),
        lambda stacks: setattr(stacks.activities[0], "phase", "nap"),
        lambda stacks: setattr(stacks.site_times[0], "activity", 1),
        lambda stacks: setattr(stacks, "rate_hz", 0),
    ],
)
def test_damaged_stacks_are_refused(damage):
    message = to_message(PROFILE)
    damage(message.processes[0].stacks)
    with pytest.raises(ValueError):
        from_message(message)


def test_pprof_has_them_beside_the_exact_totals():
    def of(sample_type):
        found = read_pprof(PROFILE).items()
        return {at[1:]: each[sample_type] / SECOND for at, each in found if each[sample_type]}

    assert of("sampled_time") == {
        ("step (infer.py)", "aten::linear", "compute"): 3,
        ("step (infer.py)", "(between ops)"): 2,
        ("hot (infer.py)", "(between ops)"): 5,
    }
    assert of("sampled_all_frames")["step (infer.py)", "(op or not)"] == 3
    assert sum(of("sampled_all_threads").values()) == 20
    assert of("time") == {}


@pytest.mark.parametrize("read", [read_perfetto, read_chrome])
def test_trace_viewers_get_nested_frames_and_the_hosts_counters(read):
    level = CounterSeries("Tensor memory", np.array([5]), np.array([64.0]), "bytes")
    found = read(Profile((replace(PROFILE.processes[0], counters=(level,)),)))
    assert {each[1:3] for each in found.slices} == {("thread 41 (MainThread), sampled", "sampled")}
    assert {
        (each.name, each.start_ns // SECOND, each.duration_ns // SECOND) for each in found.slices
    } == {
        ("main (infer.py)", 0, 10),
        ("step (infer.py)", 0, 5),
        ("Linear.forward (linear.py)", 0, 2),
        ("hot (infer.py)", 5, 5),
    }
    assert found.samples == [("Tensor memory", 5, 64)]
