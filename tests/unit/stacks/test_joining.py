"""From py-spy's output and the ring's events to sums, with every time chosen."""

import json

import numpy as np
import pytest

from opprof.errors import OpprofError
from opprof.instrument import layout
from opprof.model.keys import OpName
from opprof.model.stacks import BETWEEN, MIXED, UNKNOWN, Activity, Frame, Stacks
from opprof.sampler.segment.events import RAW_EVENT, Batch
from opprof.sampler.segment.mapping import DecodedName
from opprof.sampler.stacks import py_spy_output, totals
from opprof.sampler.stacks.py_spy_output import LEFT_OUT, PythonThread, StackTree, read_trace
from opprof.sampler.stacks.py_spy_runs import Interval, Window
from opprof.sampler.system.thread_states import ThreadState

MS = 10**6
THREAD = PythonThread(0xABC, 41, "MainThread")
IN_OP, IN_COMPUTE = (Activity("op", OpName("mm", "torch"), phase) for phase in (None, "compute"))


class Segment:
    def names(self):
        return [DecodedName("mm", "torch", "op")]

    def threads(self):
        return np.array([(0, 0), (41, 0xABC)], [("tid", int), ("pthread", int)])


def op(start_ms, duration_ms, depth=0):
    return start_ms * MS, duration_ms * MS, 0, layout.Span.OP, depth


def compute(start_ms, duration_ms):
    return start_ms * MS, duration_ms * MS, layout.Phase.COMPUTE, layout.Span.PHASE, 1


def batch(*events, follows_a_loss=False):
    return [Batch(1, np.array(list(events), RAW_EVENT), follows_a_loss)]


def window(*intervals, thread=THREAD, threads=None):
    listed = [Interval(start * MS, end * MS, stack, True) for start, end, stack in intervals]
    return Window(listed[0].start_ns, listed[-1].end_ns, 0, {thread: listed}, threads or {})


def sums(book):
    book.classify_waiting(is_final=False)
    return {(key.stack, key.activity): ns / MS for key, ns in book.times_ns().items()}


@pytest.fixture
def book():
    return totals.SampleTotals(Segment(), 100)


def test_a_sample_is_in_an_op_only_if_it_would_be_whenever_it_was_taken(book):
    book.add_events(batch(compute(100, 30), op(100, 40), op(300, 20), op(900, 1)))
    book.add_window(window((110, 140, 0), (160, 170, 1), (301, 310, 2), (321, 330, 3)))
    assert sums(book) == {
        (0, IN_COMPUTE): 20,
        (0, IN_OP): 10,
        (1, BETWEEN): 10,
        (2, MIXED): 9,
        (3, MIXED): 9,
    }


def test_tiny_ops_and_lost_events_decide_nothing(book):
    book.add_events(batch(*(op(ms, 0.001) for ms in range(100, 200))))
    book.add_events(batch(op(500, 1), follows_a_loss=True))
    book.add_window(window((120, 190, 0), (250, 450, 1)))
    assert sums(book) == {(0, MIXED): 70, (1, MIXED): 200}


def test_an_op_that_outlasts_a_window_is_not_known_until_it_ends(book):
    book.add_events(batch(op(1, 1)))
    book.add_window(window((100, 2000, 0)))
    assert sums(book) == {(0, UNKNOWN): 1900}
    book.add_events(batch(op(50, 3000)))
    assert sums(book) == {(0, IN_OP): 1900}


def test_a_thread_that_has_ended_keeps_no_stack(book):
    ended = ThreadState(200 * MS, (0, 0), (200 * MS, 200 * MS), has_ended=True)
    book.add_window(window((0, 2000, 0), thread=PythonThread(1, 7, "brief"), threads={7: ended}))
    assert sums(book) == {(0, BETWEEN): 210}


def test_sums_threads_and_intervals_are_bounded(book, monkeypatch):
    for name in ("MAX_SUMS", "MAX_THREADS", "MAX_INTERVALS"):
        monkeypatch.setattr(totals, name, 10)
    for n in range(100):
        thread = PythonThread(n + 1, 100 + n, "")
        book.add_window(window((2 * n, 2 * n + 1, n), (2 * n + 1, 2 * n + 2, 0), thread=thread))
    assert book.is_full and sum(book.times_ns().values()) == 200 * MS
    assert (len(book.times_ns()), len(book.threads), len(book.intervals)) == (16, 11, 10)


def test_deep_and_ever_new_stacks_are_bounded(monkeypatch):
    monkeypatch.setattr(py_spy_output, "MAX_NODES", 300)
    tree, deep = StackTree(), [Frame("f", "a.py", line) for line in range(5000)]
    number = tree.number(deep)
    for line in range(1000):
        last = tree.number([deep[0], Frame("made", "<string>", line)])
    assert tree.is_full and len(tree.nodes) == 151
    recurring = [tree.number([deep[0], deep[7]]) for _ in range(4)][-1]
    for line in range(4000):
        tree.number([deep[0], Frame("again", "<string>", line // 4)])
    read = Stacks(1, frames=tuple(tree.frames), nodes=tuple(tree.nodes))
    assert read.frames_of(number) == [*deep[:40], LEFT_OUT, *deep[-80:]]
    assert read.frames_of(last) == [deep[0], LEFT_OUT]
    assert read.frames_of(recurring) == [deep[0], deep[7]] and len(tree.nodes) == 300


def test_a_trace_gives_each_change_once():
    steps = [("B", "thread (0xABC)", 5), ("B", "f", 5), ("E", "f", 9), ("B", "g", 9)]
    steps += [("E", "g", 12), ("E", "thread (0xABC)", 12)]
    events = [
        {"args": {"filename": "a.py", "line": 1}, "ph": ph, "name": name, "tid": 7, "ts": ts}
        for ph, name, ts in steps
    ]
    read = read_trace(json.dumps(events).encode(), StackTree())
    assert read == py_spy_output.Trace(12_000, {PythonThread(7, None, ""): [(5000, 0), (9000, 1)]})
    for broken in (json.dumps(events)[:-30], json.dumps(events[2:])):
        with pytest.raises(OpprofError, match="cannot be read"):
            read_trace(broken.encode(), StackTree())
