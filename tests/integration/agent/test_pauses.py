"""Collections, imports and waits for the GIL, against the program's own stopwatch."""

import gc
import json
import time
from typing import NamedTuple

import pytest

import opprof
from opprof.analysis.replay import Replay
from opprof.model.thread_time import PauseCause
from tests.support.helpers import PROGRAMS, assert_adds_up, cli, find_python, python

PROGRAM = PROGRAMS / "paused.py"
MS = 10**6


class Run(NamedTuple):
    profile: opprof.Profile
    own: dict

    @property
    def process(self):
        return max(self.profile.processes, key=lambda each: len(each.ops))

    @property
    def time(self):
        [time] = self.process.thread_times.values()
        return time


@pytest.fixture(scope="module", params=["3.10", "3.11", "3.12", "3.13", "3.14", "3.15"])
def run(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("pauses") / "run.opprof"
    result = cli("record", "--sites", "-o", path, "--", find_python(request.param), PROGRAM)
    assert (result.returncode, result.stderr) == (0, "")
    return Run(opprof.load(path), json.loads(result.stdout))


def site(comment):
    lines = PROGRAM.read_text().splitlines()
    [number] = (at for at, line in enumerate(lines, 1) if line.endswith(f"# {comment}"))
    return f"{PROGRAM}:{number}"


def test_a_collection_has_its_time_and_its_line(run):
    for name in ("between", "within"):
        ns = run.time.pauses_ns[PauseCause("gc", "gc.collect()", site(name))]
        assert 60 * MS <= ns <= run.own[name]


def test_an_import_includes_the_modules_that_it_imports(run):
    ns = run.time.pauses_ns[PauseCause("import", "import outer", site("imports"))]
    assert 60 * MS <= ns <= run.own["import"]
    timeline = run.process.timeline
    label = [each.name for each in timeline.labels].index("import outer")
    assert timeline.events["duration_ns"][timeline.events["label"] == label].tolist() == [ns]


def test_a_module_that_runs_ops_is_no_pause_and_nor_is_one_after_the_last_op(run):
    assert not {"import runs_ops", "import late"} & {each.name for each in run.time.pauses_ns}


def test_a_wait_for_the_gil_names_the_holder_and_its_line(run):
    cause = PauseCause("gil", "waiting for the GIL", site("holds"), run.own["holder"])
    assert 0 < run.time.pauses_ns[cause] <= run.own["gil"]
    assert run.time.paused_ns("gil") >= 80 * MS


def test_another_threads_collection_counts_as_a_collection(run):
    cause = PauseCause("gc", "gc.collect()", site("elsewhere"), run.own["collector"])
    assert 0 < run.time.pauses_ns[cause] <= run.own["elsewhere"]


def test_a_pause_within_an_op_is_in_its_total_but_not_in_its_self(run):
    for name, paused_ns in (("interrupted", 60 * MS), ("waits", 80 * MS)):
        op = run.profile.ops[name]
        assert op.total_ns - op.self_ns >= paused_ns
    assert_adds_up(run.profile)
    in_ops_ns = sum(totals.self_ns for totals in run.process.ops.values())
    assert in_ops_ns + sum(run.time.pauses_ns.values()) <= run.time.end_ns - run.time.start_ns
    replay = Replay(run.profile)
    replay.advance_to(replay.end_ns)
    assert replay.totals().ops["waits"].self_ns == run.profile.ops["waits"].self_ns


def test_a_forked_child_has_its_own_pauses(run):
    [child] = (each for each in run.profile.processes if each is not run.process)
    [time] = child.thread_times.values()
    assert time.paused_ns("gil") >= 80 * MS
    assert (time.paused_ns("gc"), time.paused_ns("import")) == (0, 0)


def test_the_program_sees_no_frame_and_no_python_call(run):
    assert run.own["imports"] == ["paused.py", "imports_as_the_program_sees_them", "<module>"]
    assert run.own["calls"] == []


def test_collections_are_unknown_once_the_program_has_removed_the_callback(record):
    code = """
import gc, opprof
for _ in range(2):
    with opprof.op("work"):
        gc.callbacks.clear()
        gc.collect()
"""
    [time] = record(python(code)).profile.processes[0].thread_times.values()
    assert (time.paused_ns("gc"), time.paused_ns("gil")) == (None, 0)


def test_a_block_has_its_own_pauses_and_leaves_no_hook():
    before = list(gc.callbacks)
    for _ in range(2):
        with opprof.profile() as block:
            with opprof.op("first"):
                pass
            start_ns = time.monotonic_ns()
            gc.collect()
            own_ns = time.monotonic_ns() - start_ns
        [thread] = block.result().processes[0].thread_times.values()
        [ns] = (ns for cause, ns in thread.pauses_ns.items() if cause.name == "gc.collect()")
        assert 0 < ns <= own_ns
        assert block.result().verdict.between_ops.gc_ns >= ns
        assert gc.callbacks == before


def test_a_finaliser_that_runs_an_op_is_not_counted_twice(record):
    code = """
import gc, time, opprof
class Garbage:
    def __del__(self):
        time.sleep(0.02)
        with opprof.op("finaliser"):
            time.sleep(0.05)
        time.sleep(0.02)
with opprof.op("first"):
    garbage = Garbage(); garbage.cycle = garbage; del garbage
start_ns = time.monotonic_ns()
gc.collect()
print(time.monotonic_ns() - start_ns)
with opprof.op("last"):
    pass
"""
    profile, stdout, _ = record(python(code))
    [time] = profile.processes[0].thread_times.values()
    assert 40 * MS <= time.paused_ns("gc") <= int(stdout) - profile.ops["finaliser"].self_ns + MS
