"""Whatever copies a Process field by field must handle all fields. Give a new one a value here."""

from dataclasses import fields, replace

import pytest

import opprof
from opprof.analysis.epochs import summed
from opprof.analysis.replay import Replay
from opprof.analysis.steps.as_profile import step_profile
from opprof.formats.snapshot.messages import from_message
from opprof.formats.snapshot.snapshot_pb2 import Snapshot
from opprof.model.compiles import Compiled, CompiledFunction, FusedKernel, GraphBreak
from opprof.model.cpu_use import CpuUse
from opprof.model.environment import Environment
from opprof.model.keys import OpName
from opprof.model.loaders import Loader, LoaderWait
from opprof.model.main_thread import MainThread
from opprof.model.process import Checkpoints, Process
from opprof.model.stacks import Frame
from opprof.model.stalls import BegunCall, Child, Stall, StalledThread
from tests.support import builders
from tests.support.helpers import ROOT

BLANK = Process("", 0, "", ())
MM = OpName("aten::mm", "torch")
CALLS = (BegunCall("gloo:barrier", "collective", 7, 1, "/a.py:2", 3), BegunCall("f", "op", None, 1))
THREAD = StalledThread(7, "lock", 2, True, 64, True, "main", True, (Frame("f", "/a.py", 2),))
STALL = Stall(
    1, 9, (THREAD,), CALLS, (Child(8, "sh", "dead", 1),), True, True, 4, True, "No.", "died"
)


def filled_fields(process):
    return {
        each.name
        for each in fields(Process)
        if getattr(process, each.name) != getattr(BLANK, each.name)
    }


def measurements(process):
    return filled_fields(process) - filled_fields(process.without_measurements())


@pytest.fixture(scope="module")
def full():
    message = Snapshot.FromString((ROOT / "tests/fixtures/torch_details.opprof").read_bytes())
    message.processes[0].warnings.append("Something is missing.")
    [stored] = from_message(message).processes
    on_gpu = builders.gpu_process()
    return replace(
        stored,
        epoch=2,
        rank=3,
        world_size=4,
        is_whole_run=True,
        environment=Environment("3.12.1", "Xeon", 8, 1.5, {"torch": 4}, {"OMP_NUM_THREADS": "4"}),
        cpu_use=CpuUse(9, 8, 7, 6),
        exit_code=1,
        complete=True,
        lost_events=5,
        memory=builders.memory(),
        startup_ns=7,
        main_thread=MainThread(9, 4, 1, 3, 2, 1, 5, 2),
        loaders={Loader(0, "/a.py:2", 4, True): LoaderWait(9, 8, 2, 3)},
        compiled=Compiled(
            (CompiledFunction("f", "torch", "/a.py:1", 2, 9, ("x changed",), "too often"),),
            (GraphBreak("/a.py:2", "print"),),
            (FusedKernel("cpp_fused_add_0", ("add",), ("/a.py:3",)),),
        ),
        unseen_frameworks=("TensorFlow",),
        open_calls=CALLS,
        collectives_made=3,
        stall=STALL,
        checkpoints=Checkpoints(stored, stored, (stored,)),
        ranges=on_gpu.ranges,
        gpu=on_gpu.gpu,
        gpu_is_partial=True,
        gpu_unobserved=((1, 2),),
        gpu_was_interrupted=True,
        why_no_gpu="No driver.",
        device_names=on_gpu.device_names,
        thread_names=on_gpu.thread_names,
    )


def test_the_example_has_every_field(full):
    assert filled_fields(full) == {each.name for each in fields(Process)}


def test_a_snapshot_keeps_every_field(full, snapshot):
    opprof.Profile((full,)).save(snapshot)
    assert opprof.load(snapshot).processes == (full,)


def test_subtracting_nothing_keeps_all_but_the_slices(full):
    same = full.since(replace(BLANK, end_ns=-1))
    assert same.checkpoints.steady_start.ops == full.checkpoints.steady_start.ops
    assert replace(same, checkpoints=full.checkpoints) == replace(full, slices=BLANK.slices)


def test_subtracting_everything_leaves_no_sums(full):
    rest = full.since(full)
    assert (rest.ops, rest.ranges, rest.gpu.totals, rest.steps) == ({}, {}, {}, None)
    assert (dict(rest.breakdowns.totals), rest.stacks.times_ns, rest.lost_events) == ({}, {}, 0)
    assert rest.op_counters == {name: {} for name in full.op_counters}


def test_epochs_have_only_measurements_that_were_summed(full):
    newer = replace(full, epoch=3, end_ns=full.end_ns + 1, gpu_is_partial=False)
    [both] = summed([full, newer])
    assert measurements(both) == {"ops", "ranges", "gpu", "op_counters", "loaders"}
    assert (both.epoch, both.gpu_is_partial) == (3, True)
    assert both.op_counters["allocated_bytes"][MM] == 2 * 10_944


def test_a_replay_has_no_sums_over_the_whole_run(full):
    replay = Replay(opprof.Profile((full,)))
    replay.advance_to(replay.end_ns)
    [process] = replay.profile().processes
    assert measurements(process) == {"ops", "ranges", "gpu", "timeline", "counters", "lost_events"}


def test_a_step_knows_that_gpu_work_may_be_missing(full):
    slowest = opprof.Profile((full,)).steps.slowest[0]
    [step] = step_profile(slowest, None, nested=False).processes
    assert measurements(step) == {"ops", "ranges", "timeline"}
    assert step.gpu_is_partial and step.gpu_was_interrupted
    assert step.gpu_unobserved == full.gpu_unobserved
