"""Each index against counting by hand, nanosecond by nanosecond."""

import numpy as np
import pytest

from opprof.analysis.spans.index import MAX_LONGEST_SPANS, CategorySums, LongestSpans, Track
from opprof.analysis.spans.nesting import NONE


@pytest.fixture(params=range(8))
def random(request):
    return np.random.default_rng(request.param)


def overlapping(random):
    starts = np.sort(random.integers(0, 900, 60))
    return Track(starts, starts + random.choice([0, 1, 3, 9, 70], 60))


def in_a_row(random, count):
    bounds = random.integers(1, 5000, 2 * count).cumsum()
    return Track(bounds[::2].copy(), bounds[1::2].copy())


def inside(track, start, end):
    return np.maximum(np.minimum(track.ends_ns, end) - np.maximum(track.starts_ns, start), 0)


def test_overlapping_spans_cover_their_time_once(random):
    track, times = overlapping(random), np.arange(-10, 1000)
    under_way = (track.starts_ns <= times[:, None]) & (times[:, None] < track.ends_ns)
    busy = under_way.any(axis=1)
    edges = np.arange(-10, 1001, 10)
    assert track.covered(edges).tolist() == busy.reshape(-1, 10).sum(axis=1).tolist()
    found = track.at(times)
    assert ((found != NONE) == busy).all() and under_way[busy, found[busy]].all()
    begins_in_cell = np.histogram(track.starts_ns, edges)[0] > 0
    assert ((track.touching(edges) != NONE) == begins_in_cell | (track.covered(edges) > 0)).all()
    whole = track.ends_ns.max() - track.starts_ns[0]
    assert track.holes().covered_between(-10, 1000) == whole - busy.sum()


def test_a_tally_counts_only_what_lies_in_the_interval(random):
    track, categories = overlapping(random), random.choice([3, 5, 1 << 40], 60)
    tally = CategorySums(track, categories)
    for start, end in np.sort(random.integers(-20, 1000, (30, 2))).tolist():
        expected = [
            inside(track, start, end)[categories == each].sum() for each in tally.categories
        ]
        assert tally.between(start, end)[1].tolist() == expected


def test_one_category_is_spread_over_cells(random):
    track, categories = in_a_row(random, 200), random.integers(0, 3, 200)
    edges = np.linspace(-500, track.ends_ns[-1] + 500, 150).astype(np.int64)
    own = Track(track.starts_ns[categories == 1], track.ends_ns[categories == 1])
    begun, times = CategorySums(track, categories).spread(1, edges)
    assert times.tolist() == own.covered(edges).tolist() and begun.sum() == len(own)


def test_the_longest_spans_are_found_across_blocks(random):
    track = in_a_row(random, 6000)
    longest = LongestSpans(track)
    for start, end in np.sort(random.integers(0, track.ends_ns[-1], (20, 2))).tolist():
        lengths = inside(track, start, end)
        expected = sorted(lengths[lengths > 0], reverse=True)[:MAX_LONGEST_SPANS]
        assert lengths[longest.between(start, end)].tolist() == expected
