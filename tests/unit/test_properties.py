"""What must hold for any program that uses marks."""

import contextlib
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from hypothesis import given
from hypothesis import strategies as st

import opprof
from opprof.analysis.profile import merge
from opprof.model.totals import PHASES, Totals
from tests.support.helpers import assert_adds_up, calls


class Mark(NamedTuple):
    kind: str
    name: str
    raises: bool
    inner: list


@st.composite
def marks(draw, depth=0):
    kind = draw(st.sampled_from(["op", "range", "phase", "step"]))
    names = PHASES if kind == "phase" else ["a", "b", "c", "中\n", "=1+1"]
    inner = draw(st.lists(marks(depth + 1), max_size=3)) if depth < 3 else []
    return Mark(kind, draw(st.sampled_from(names)), draw(st.booleans()), inner)


PROGRAMS = st.lists(marks(), max_size=4)


def run_marks(program, op_calls):
    for mark in program:
        if mark.kind == "op":
            op_calls[mark.name] += 1
        with contextlib.suppress(KeyError), getattr(opprof, mark.kind)(mark.name):
            run_marks(mark.inner, op_calls)
            if mark.raises:
                raise KeyError


def profiled(program, sites=False):
    """Returns the profile, and the program's own count of each op's calls."""
    op_calls = Counter(whole=1)
    with opprof.profile(sites=sites, frameworks="none") as run, opprof.op("whole"):
        run_marks(program, op_calls)
    return run.result(), op_calls


def paused_ns(profile, within):
    """A garbage collection, or a wait for the GIL, is in an op's Total but in no op's Self."""
    timeline = profile.processes[0].timeline
    events = [
        (timeline.labels[label], start_ns, ns, thread)
        for start_ns, ns, label, thread, _ in timeline.events.tolist()
    ]
    [(start_ns, total_ns, thread)] = [rest for label, *rest in events if label.name == within]
    return sum(
        duration_ns
        for label, at_ns, duration_ns, on in events
        if label.kind == "pause" and on == thread and start_ns <= at_ns < start_ns + total_ns
    )


@given(PROGRAMS, st.booleans())
def test_counts_are_exact_and_self_times_add_up_to_the_outermost_op(program, sites):
    profile, op_calls = profiled(program, sites)
    assert calls(profile) == op_calls
    assert_adds_up(profile)
    whole_ns = profile.ops["whole"].total_ns - paused_ns(profile, within="whole")
    in_phases = (op.phase_ns(phase) or 0 for op in profile.ops.values() for phase in PHASES)
    assert sum(in_phases) == whole_ns
    wall_time = profile.verdict.wall_time
    in_ops = sum(share for part, share in wall_time.shares.items() if part != "between_ops")
    assert round(in_ops * wall_time.wall_ns) == whole_ns
    for by in ("thread", "range", "site", "module"):
        assert sum(row.calls for row in profile.rows(by)) == op_calls.total()


@given(program=PROGRAMS, sites=st.booleans())
def test_a_snapshot_round_trips(snapshot, program, sites):
    profile, _ = profiled(program, sites)
    profile.save(snapshot)
    assert opprof.load(snapshot) == profile


@given(st.tuples(PROGRAMS, PROGRAMS, PROGRAMS), st.sampled_from([None, 0, 1]))
def test_merging_is_associative(programs, saved_earlier):
    a, b, c = runs = [profiled(program)[0] for program in programs]
    if saved_earlier is not None:  # c becomes an older snapshot of a's or b's process
        (process,) = runs[saved_earlier].processes
        c = replace(c, processes=(replace(process, end_ns=process.end_ns - 1, ops={}),))
    assert merge([merge([a, b]), c]) == merge([a, merge([b, c])])
    x, y, z = (each.ops["whole"].totals for each in runs)
    assert Totals.combined([Totals.combined([x, y]), z]) == Totals.combined(
        [x, Totals.combined([y, z])]
    )
