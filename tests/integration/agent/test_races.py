"""Threads that run at once, without the GIL. scripts/check sanitizers runs this under TSan."""

import ctypes
import platform
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import opprof
from opprof.instrument import _native
from opprof.instrument.layout import Phase
from tests.support.helpers import assert_adds_up

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="no hooks")

THREADS = 6
ITEMS = 200
READINGS = 200  # fewer would often miss a reader that ignores the sequence number


def test_threads_share_names_sites_and_steps_while_a_reader_reads():
    libc = ctypes.CDLL(None)
    compare = ctypes.cast(libc.strcmp, ctypes.c_void_p).value
    as_phase = _native.trampolines.for_phase(compare, Phase.COMPUTE, 0)
    as_op = ctypes.c_void_p(_native.trampolines.for_op(as_phase, "compare", 0, 0))
    items, count = ctypes.create_string_buffer(ITEMS), ctypes.c_size_t(ITEMS)

    has_read_enough, steps = threading.Event(), [0] * THREADS

    def search(number):
        while not has_read_enough.is_set():
            with opprof.step(f"step {steps[number] % 30}"):  # lfind compares with every item
                libc.lfind(b"absent", items, ctypes.byref(count), ctypes.c_size_t(1), as_op)
            steps[number] += 1

    with opprof.profile(sites=True, frameworks="none") as run, ThreadPoolExecutor(THREADS) as pool:
        searches = pool.map(search, range(THREADS))
        try:
            calls_seen = set()
            while len(calls_seen) < READINGS:
                if compared := run.result().ops.get("compare"):
                    # The writer stores these fields one after another, so a torn row would differ.
                    assert compared.phases["compute"].calls == compared.calls
                    assert compared.self_ns == compared.total_ns
                    # The histogram is copied after the totals, so it may be a few calls ahead.
                    assert compared.totals.histogram.counts.sum() >= compared.calls
                    calls_seen.add(compared.calls)
        finally:
            has_read_enough.set()
        list(searches)
    profile = run.result()
    assert profile.ops["compare"].calls == sum(steps) * ITEMS
    assert [row.calls for row in profile.rows("site")] == [sum(steps) * ITEMS]
    assert profile.steps.count == sum(steps)
    assert_adds_up(profile)
