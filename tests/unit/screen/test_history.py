"""The readings that are kept for windows, and the memory that they hold."""

import gc
import weakref

import pytest

from opprof.session.history import History
from tests.support import builders
from tests.support.builders import totals


def reading(seconds, kinds):
    """Each op is called twice a second."""
    calls = totals([1000] * round(seconds * 2))
    return builders.profile({f"op{n}": calls for n in range(kinds)}, end_ns=round(seconds * 1e9))


@pytest.mark.parametrize(("kinds", "most_kept", "longest_s"), [(20, 121, 10), (500, 15, 14)])
def test_large_readings_are_kept_further_apart(kinds, most_kept, longest_s):
    history, lengths_s = History(), set()
    history.next_window()
    for half_seconds in range(1, 160):
        history.add(half_seconds / 2, reading(half_seconds / 2, kinds))
        if half_seconds > 140:
            # The window states its true length.
            lengths_s.add(length_s := history.shown().ops["op0"].calls // 2)
            assert history.describe() == f"last {length_s} s"
    assert (min(lengths_s), max(lengths_s)) == (10, longest_s)
    assert len(history._readings) <= most_kept


def test_an_analysed_reading_is_freed_without_a_collection():
    profile = reading(1, 3)
    assert profile.steady is profile and profile.verdict and profile.ops
    reference = weakref.ref(profile)
    gc.disable()
    try:
        del profile
        assert reference() is None
    finally:
        gc.enable()
