"""Threads that run at once, without the GIL. scripts/check sanitizers runs this under TSan."""

import ctypes
import platform
import threading

import pytest

import opprof
from opprof.instrument import _native
from opprof.instrument.layout import Phase
from tests.support.helpers import assert_adds_up

pytestmark = pytest.mark.skipif(platform.machine() not in ("x86_64", "aarch64"), reason="no hooks")

THREADS, STEPS, ITEMS = 6, 30, 200


def test_threads_share_names_sites_and_steps_while_a_reader_reads():
    libc = ctypes.CDLL(None)
    compare = ctypes.cast(libc.strcmp, ctypes.c_void_p).value
    as_phase = _native.trampolines.for_phase(compare, Phase.COMPUTE, 0)
    as_op = ctypes.c_void_p(_native.trampolines.for_op(as_phase, "compare", 0, 0))
    items, count = ctypes.create_string_buffer(ITEMS), ctypes.c_size_t(ITEMS)

    def search():
        for step in range(STEPS):
            with opprof.step(f"step {step}"):  # lfind compares the key with every item
                libc.lfind(b"absent", items, ctypes.byref(count), ctypes.c_size_t(1), as_op)

    with opprof.profile(sites=True) as run:
        threads = [threading.Thread(target=search) for _ in range(THREADS)]
        for thread in threads:
            thread.start()
        while any(thread.is_alive() for thread in threads):
            if compared := run.result().ops.get("compare"):  # a torn row would differ
                assert compared.phases["compute"].calls == compared.calls
                assert compared.self_ns == compared.total_ns
    profile = run.result()
    assert profile.ops["compare"].calls == THREADS * STEPS * ITEMS
    assert [row.calls for row in profile.rows("site")] == [THREADS * STEPS * ITEMS]
    assert profile.steps.count == THREADS * STEPS
    assert_adds_up(profile)
