import ctypes
import os
import random
import socket
import threading
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import opprof
from opprof.formats.snapshot import messages as snapshot
from opprof.instrument import _native, layout
from opprof.model import histogram
from opprof.model.keys import OpKey, OpName
from opprof.model.timeline import MAX_EVENTS
from opprof.sampler.checkpoints import Activity
from opprof.sampler.listener import Failure, Listener
from opprof.sampler.process import ProcessSampler
from opprof.sampler.schedule import SHORTEST_PERIOD_NS, Schedule
from opprof.sampler.segment.mapping import Segment
from opprof.sampler.segment.time_slices import MAX_SLICES, Slicer
from opprof.sampler.segment.totals import RowReader
from opprof.sampler.system.scheduler import ThreadTimes


@pytest.fixture
def memory(no_automatic_gc):
    """A private copy of a real segment."""
    with opprof.profile():
        for _ in range(3):
            with opprof.range("r"), opprof.op("copied"), opprof.phase("compute"):
                pass
        return bytearray(_native.active_segment())


def read(memory, *, alive):
    sampler = ProcessSampler(Segment(memoryview(memory)), 1)
    sampler.poll(alive=alive)
    return opprof.Profile((sampler.process(),))


def test_a_row_in_mid_update_is_skipped_while_alive_and_taken_once_dead(memory):
    segment = layout.Segment.from_buffer(memory)
    for row in segment.rows[: segment.header.row_count]:
        row.sequence |= 1
    assert not read(memory, alive=True).ops
    assert read(memory, alive=False).ops["copied"].calls == 3


def test_another_version_is_refused(memory):
    layout.Segment.from_buffer(memory).header.version += 1
    with pytest.raises(opprof.OpprofError, match="another version"):
        Segment(memoryview(memory))


def test_wild_counts_and_indexes_do_not_crash_the_reader(memory):
    segment = layout.Segment.from_buffer(memory)
    generator = random.Random(0)
    fields = [(segment.header, name) for name in ("note_bytes", "name_count", "thread_count")]
    writer = next(thread for thread in segment.threads if thread.tid == threading.get_native_id())
    fields += [(writer, name) for name in ("events_written", "first_kept", "earlier_events")]
    fields += [
        (segment.rows[segment.header.row_count - 1], name) for name in ("thread", "name", "range")
    ]
    fields += [
        (segment.threads[1], "tid"),
        (segment.header, "row_count"),
        (segment.names[4], "offset"),
    ]
    for struct, name in fields:
        original = getattr(struct, name)
        for value in (0, generator.getrandbits(20), 2**64 - 1):
            setattr(struct, name, value)
            snapshot.from_message(snapshot.to_message(read(memory, alive=False)))
        setattr(struct, name, original)
    assert read(memory, alive=False).ops["copied"].calls == 3


def test_a_wild_thread_count_does_not_let_the_steps_name_an_unlisted_thread():
    with opprof.profile():
        with opprof.step(), opprof.op("a"):
            pass
        memory = bytearray(_native.active_segment())
    segment = layout.Segment.from_buffer(memory)
    segment.header.thread_count, segment.steps.sums.thread = 2**20, 2**12
    stored = snapshot.from_message(snapshot.to_message(read(memory, alive=False)))
    assert stored.processes[0].steps.thread is None


WILD = st.one_of(st.integers(0, 20), st.integers(0, 2**20), st.integers(0, 2**64 - 1))


@given(written=WILD, first_kept=WILD, earlier=WILD, block=st.integers(0, 2**16 - 1))
def test_a_ring_with_wild_bounds_is_read_without_a_crash(
    memory, written, first_kept, earlier, block
):
    threads = layout.Segment.from_buffer(memory).threads
    writer = next(thread for thread in threads if thread.tid == threading.get_native_id())
    undamaged = bytes(writer)
    assert len(read(memory, alive=False).processes[0].timeline.events) == 9
    writer.events_written, writer.first_kept, writer.earlier_events = written, first_kept, earlier
    writer.blocks[0] = block
    try:
        profile = read(memory, alive=False)
    finally:
        ctypes.memmove(ctypes.byref(writer), undamaged, len(undamaged))
    assert profile.ops["copied"].calls == 3
    snapshot.from_message(snapshot.to_message(profile))


def test_histograms_are_read_with_their_totals():
    with opprof.profile(sites=True):
        sampler = ProcessSampler(Segment(_native.active_segment()), os.getpid())
        for call in range(10):
            with opprof.op("a"):
                pass
            if call == 2:
                sampler.poll()
        profile = opprof.Profile((sampler.totals(),))
    for row in (profile.ops["a"], *profile.rows("site")):
        assert row.calls == row.totals.histogram.counts.sum() == 3


def test_warnings_that_find_no_room_are_counted():
    with opprof.profile() as run:
        for number in range(1100):
            _native.add_note(f"warning={number:01000}".encode())
    *kept, last = run.result().warnings
    assert last.startswith(
        f"{1100 - len(kept)} warnings or other notes about this process are left"
    )


@pytest.mark.usefixtures("no_automatic_gc")
def test_writer_and_model_agree_on_buckets():
    assert histogram.BUCKET_COUNT == layout.HISTOGRAM_BUCKETS
    with opprof.profile() as run:
        for length in range(200):
            with opprof.op("varied"):
                sum(range(length * length))
    durations = run.result().processes[0].timeline.events["duration_ns"].tolist()
    varied = run.result().ops["varied"]
    assert varied.totals.histogram == histogram.Histogram.of_latencies(np.array(durations))
    assert (varied.min_ns, varied.max_ns, varied.total_ns) == (
        min(durations),
        max(durations),
        sum(durations),
    )


def test_a_blocks_duration_leaves_out_opprofs_own_reading(monkeypatch):
    def timed_totals(sampler):
        read_ns.append(time.monotonic_ns())
        return totals(sampler)

    read_ns, totals = [], ProcessSampler.totals
    monkeypatch.setattr(ProcessSampler, "totals", timed_totals)
    monkeypatch.setattr(RowReader, "poll", lambda *_, **__: read_ns.append(time.monotonic_ns()))
    with opprof.profile() as run:
        inside_ns = time.monotonic_ns()
    [process] = run.result().processes
    assert process.start_ns <= inside_ns <= process.end_ns
    assert len(read_ns) == 4 and not any(process.start_ns < ns < process.end_ns for ns in read_ns)


def test_a_blocks_verdict_leaves_out_opprofs_own_reading(monkeypatch):
    def timed_end(times):
        read_ns.append(time.monotonic_ns())
        mark_block_end(times)

    read_ns, mark_block_end = [], ThreadTimes.mark_block_end
    monkeypatch.setattr(ThreadTimes, "mark_block_end", timed_end)
    with opprof.profile(gpu=False) as run:
        np.sin(1.0)
        inside_ns = time.monotonic_ns()
    profile = run.result()
    assert inside_ns <= profile.verdict.wall_time.end_ns == profile.processes[0].end_ns < read_ns[0]


def test_rows_fill_whole_cache_lines():
    assert layout.Segment.rows.offset % 64 == ctypes.sizeof(layout.Row) % 64 == 0


@pytest.mark.usefixtures("no_automatic_gc")
def test_rings_that_nobody_reads_still_fill_the_timeline():
    with opprof.profile() as run:
        for name, count in (("old", 400_000), ("new", MAX_EVENTS)):
            mark = opprof.op(name)
            for _ in range(count):
                with mark:
                    pass
    profile = run.result()
    timeline = profile.processes[0].timeline
    assert len(timeline.events) == MAX_EVENTS and not profile.lost_events
    assert "old" not in {timeline.labels[each].name for each in np.unique(timeline.events["label"])}
    [gap] = timeline.missing
    assert gap.reason == "expired" and gap.end_ns <= timeline.ends_ns.min()


@pytest.mark.usefixtures("no_automatic_gc")
def test_events_that_were_overwritten_after_a_capture_are_marked_as_lost():
    with opprof.profile():
        sampler, mark = (
            ProcessSampler(Segment(_native.active_segment()), os.getpid()),
            opprof.op("a"),
        )
        with mark:
            pass
        sampler.poll()
        capture = sampler.capture()
        for _ in range(layout.RING_BLOCKS * layout.BLOCK_EVENTS + 1000):
            with mark:
                pass
        timeline = capture.with_events(MAX_EVENTS).timeline
    assert not len(timeline.events) and [gap.reason for gap in timeline.missing] == ["lost"]


def test_polls_get_rarer_until_the_program_does_something_new():
    def polls(start_s, end_s, activity):
        times_ns = range(start_s * 10**9, end_s * 10**9, SHORTEST_PERIOD_NS)
        count = 0
        for now_ns in times_ns:
            schedule.note_ops(now_ns, activity)
            if schedule.is_poll_due(now_ns, has_run_ops=True):
                schedule.note_poll(now_ns, has_run_ops=True)
                count += 1
        return count

    schedule, loading = Schedule(0), Activity(5, 0, 0, 0)
    assert polls(1, 2, loading) == 25
    polls(2, 100, loading)
    assert polls(100, 110, loading) == 5
    schedule.note_long_steps(10**8)
    assert polls(110, 111, loading) == 1
    schedule.note_long_steps(10**8)
    assert polls(111, 112, loading) == 0
    assert polls(112, 113, loading._replace(rows=20)) == 25


def test_only_a_long_loop_without_a_break_is_glanced_at_once_a_second():
    def period_s(at_s, activity):
        schedule.note_ops(at_s * 10**9, activity)
        return schedule.glance_period_ns(at_s * 10**9) / 1e9

    schedule, loop = Schedule(0), Activity(5, 0, 0, 0)
    assert [period_s(at_s, loop) for at_s in (0, 5, 16, 32, 100)] == [0.04, 0.05, 0.5, 1, 1]
    schedule.note_break(101 * 10**9)
    assert [period_s(at_s, loop) for at_s in (102, 108, 140)] == [0.25, 0.25, 1]
    assert period_s(141, loop._replace(rows=20)) == 0.04


def test_slices_stay_few_and_even_however_long_the_run():
    slicer, key = Slicer(), OpKey(OpName("a", "user"), 0)
    for tick in range(1, 100_001):
        if slicer.is_due(tick * 40_000_000):
            slicer.add(tick * 40_000_000, np.full((1, 3), tick))
    calls = (
        slicer.capture(100_001 * 40_000_000, np.full((1, 3), 100_001), [key])().ops[key.op].calls
    )
    assert MAX_SLICES // 2 <= len(calls) <= MAX_SLICES and sum(calls) == 100_001
    assert max(calls[:-1]) < 1.5 * min(calls[:-1])


def test_the_inbox_takes_nothing_without_the_token_or_without_seals():
    inbox = Listener()
    address, token, _ = inbox.contact().split()
    unsealed = os.memfd_create("unsealed")  # noqa: TID251
    for message in ("0" * len(token), token):
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as caller:
            caller.connect("\0" + address)
            socket.send_fds(caller, [message.encode()], [unsealed])
    [received] = inbox.receive()
    assert isinstance(received, Failure) and "not sealed" in received.cause
    os.close(unsealed)
    inbox.close()
