"""Threads get room for events by need, and a reader never takes one thread's for another's."""

import ctypes
import platform
import threading

import numpy as np
import pytest

import opprof
from opprof.instrument import _native, layout
from opprof.instrument.features import pauses
from opprof.sampler.segment.events import EventReader
from opprof.sampler.segment.mapping import Segment

POOL_EVENTS = layout.POOL_BLOCKS * layout.BLOCK_EVENTS


def run_ops(name, count):
    mark = opprof.op(name)
    for _ in range(count):
        with mark:
            pass


def start_threads(count, function):
    threads = [threading.Thread(target=function, args=(number,)) for number in range(count)]
    for thread in threads:
        thread.start()
    return threads


def without_pauses(timeline):
    """Threads that take turns at the GIL have events for their waits too."""
    is_pause = np.array([label.kind == "pause" for label in timeline.labels])
    return timeline.events[~is_pause[timeline.events["label"]]]


@pytest.mark.parametrize("count", [16, 64])
def test_many_busy_threads_lose_no_event_and_keep_their_steps_whole(count):
    barrier, each = threading.Barrier(count), 400_000 // count

    def work(number):
        run_ops("first", 1)
        barrier.wait()
        with opprof.step():
            run_ops(f"op {number}", each)

    with opprof.profile() as recording:
        for thread in start_threads(count, work):
            thread.join()
    assert recording.result().lost_events == 0
    for step in recording.result().processes[0].steps.slowest:
        assert not step.timeline.missing
        assert sorted(np.bincount(without_pauses(step.timeline)["label"]))[-2:] == [1, each]


def test_a_late_thread_takes_the_room_of_earlier_ones():
    def work(_):
        run_ops("early", 60_000)
        barrier.wait()

    barrier = threading.Barrier(12)
    with opprof.profile():
        for thread in start_threads(12, work):
            thread.join()
        with opprof.profile() as late:
            start_threads(1, lambda _: run_ops("late", 60_000))[0].join()
    assert late.result().lost_events == 0
    assert len(without_pauses(late.result().processes[0].timeline)) == 60_000


@pytest.mark.skipif(platform.machine() != "x86_64", reason="no hooks")
def test_while_threads_take_each_others_blocks_each_event_is_read_right_or_counted_as_lost():
    count, each, read = 24, POOL_EVENTS // 2, 0
    barrier, libc = threading.Barrier(count), ctypes.CDLL(None)
    compare, items = ctypes.cast(libc.strcmp, ctypes.c_void_p).value, bytes(each)

    def work(number):
        name = str(threading.get_native_id())
        run_ops(name, 1)
        as_op = ctypes.c_void_p(_native.trampolines.for_op(compare, name, 0, 0))
        barrier.wait()
        # Without the GIL, this compares the key with every item.
        libc.lfind(
            b"absent", items, ctypes.byref(ctypes.c_size_t(each - 1)), ctypes.c_size_t(1), as_op
        )

    with opprof.profile(frameworks=["torch"]):  # not the NumPy calls of this test
        pauses.switch_off()  # nobody could tell how many of the lost events were pauses
        segment = Segment(_native.active_segment())
        reader, threads = EventReader(segment), start_threads(count, work)
        last_start_ns, is_running = {}, True
        while is_running:
            is_running = any(thread.is_alive() for thread in threads)
            reader.poll()
            for thread, events, _ in reader.drain():
                [name] = np.unique(events["name"])
                assert segment.names()[name].text == str(segment.threads()["tid"][thread])
                starts_ns = events["start_ns"].astype(np.int64)
                assert (np.diff(starts_ns, prepend=last_start_ns.get(thread, 0)) > -1000).all()
                last_start_ns[thread] = starts_ns[-1]
                read += len(events)
    assert read + reader.lost == count * each


@pytest.mark.usefixtures("no_automatic_gc")
def test_a_step_that_ends_on_another_thread_keeps_its_events():
    with opprof.profile() as recording:
        step = opprof.step().__enter__()
        run_ops("work", 1000)
        start_threads(1, lambda _: step.__exit__())[0].join()
    [kept] = recording.result().processes[0].steps.slowest
    assert len(kept.timeline.events) == 1000 and not kept.timeline.missing
