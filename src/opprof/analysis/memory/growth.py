"""Tells memory that keeps growing from memory that warms up, or that is freed again.

A series is cut into parts, and each part stands for its lowest level. So what is freed within a
part, such as activations or the KV cache of a request, does not count.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from opprof.model.memory import Level

_PARTS = 5
_MIN_LEVELS = 8  # with fewer, growth is measured but never called steady
_MIN_SHARE_OF_MEAN_RATE = 0.25
_MIN_SHARE_OF_EARLIER_RATE = 0.6
# A leak can begin late in a long run, so its last half and quarter are tried too.
_WINDOWS = (1, 2, 4)


class Growth(NamedTuple):
    bytes_per_second: float
    bytes_per_step: float | None  # None where no step ended
    total_bytes: int  # over the time that it was measured for
    is_steady: bool  # whether it rose in every part, without levelling off


def growth_of(levels: Sequence[Level]) -> Growth | None:
    """Returns the growth of a whole series, or of its end if only that grows steadily."""
    for earlier, growth in growth_by_window(levels):
        if growth.is_steady and _goes_on_from(earlier, levels[len(earlier) :], growth):
            return growth
    whole = _growth(levels)
    return whole and whole._replace(is_steady=False)


def growth_by_window(levels: Sequence[Level]) -> Iterator[tuple[Sequence[Level], Growth]]:
    """Yields the growth of the series and of its ends, each with the levels before it."""
    for divisor in _WINDOWS:
        first = len(levels) - len(levels) // divisor
        if growth := _growth(levels[first:]):
            yield levels[:first], growth


def _goes_on_from(earlier: Sequence[Level], window: Sequence[Level], growth: Growth) -> bool:
    if not earlier:
        return True
    # Below an earlier peak, a rise may be just the newest tooth of a sawtooth.
    if window[-1].low_bytes - max(each.high_bytes for each in earlier) < growth.total_bytes / 2:
        return False
    # Seen from close by, a curve that levels off looks straight.
    before = _growth(earlier[-len(window) :])
    return before is None or growth.total_bytes >= _MIN_SHARE_OF_EARLIER_RATE * before.total_bytes


def _growth(levels: Sequence[Level]) -> Growth | None:
    floors = _floors(levels)
    is_long = len(levels) >= _MIN_LEVELS
    if is_long:
        del floors[0]  # caches and pools fill at first
    if len(floors) < 2 or floors[-1].time_ns <= floors[0].time_ns:
        return None
    first, last = floors[0], floors[-1]
    rise, steps = last.low_bytes - first.low_bytes, last.step_index - first.step_index
    if levels[-1] is not last:
        floors.append(levels[-1])
    return Growth(
        bytes_per_second=rise * 1e9 / (last.time_ns - first.time_ns),
        bytes_per_step=rise / steps if steps > 0 else None,
        total_bytes=floors[-1].low_bytes - first.low_bytes,
        is_steady=is_long and rise > 0 and _rises_throughout(floors),
    )


def _floors(levels: Sequence[Level]) -> list[Level]:
    count = min(_PARTS, len(levels))
    edges = [len(levels) * part // count for part in range(count + 1)] if count else []
    return [
        min(levels[start:end], key=lambda each: each.low_bytes) for start, end in pairwise(edges)
    ]


def _rises_throughout(floors: Sequence[Level]) -> bool:
    # Steps are the better measure of progress, as a busy machine does not stretch them.
    has_steps = all(one.step_index < next_one.step_index for one, next_one in pairwise(floors))

    def rate(start: Level, end: Level) -> float:
        progress = end.step_index - start.step_index if has_steps else end.time_ns - start.time_ns
        return (end.low_bytes - start.low_bytes) / max(progress, 1)

    first, middle, last = floors[0], floors[len(floors) // 2], floors[-1]
    least_rate = _MIN_SHARE_OF_MEAN_RATE * rate(first, last)
    is_rising = least_rate > 0 and all(rate(*pair) >= least_rate for pair in pairwise(floors))
    return is_rising and rate(middle, last) >= _MIN_SHARE_OF_EARLIER_RATE * rate(first, middle)
