"""A feed that plays a saved run as if it were live."""

from __future__ import annotations

import time
from collections.abc import Callable

from opprof.analysis.profile import Profile
from opprof.analysis.replay import Replay

_SPEEDS = tuple(factor * 10.0**power for power in range(-5, 3) for factor in (1, 2, 5))
_SHORTEST_PLAY_S = 10


class Playback:
    """At its own speed, unless the run would then be over before one could read anything."""

    program = None
    is_stopped = False

    def __init__(self, saved: Profile, clock: Callable[[], float] = time.monotonic) -> None:
        self.saved, self.attachment = saved, self
        self._replay, self._clock = Replay(saved), clock
        self._ticked_s: float | None = None
        fastest = min((self._replay.end_ns - self._replay.start_ns) / 1e9 / _SHORTEST_PLAY_S, 1)
        self.speed = max((each for each in _SPEEDS if each <= fastest), default=_SPEEDS[0])

    @property
    def has_ended(self) -> bool:
        return self._replay.now_ns >= self._replay.end_ns

    def position_s(self) -> float:
        """Rates and windows go by this, so that they are the program's own at any speed."""
        return (self._replay.now_ns - self._replay.start_ns) / 1e9

    def tick(self, *, is_paused: bool) -> None:
        before_s, self._ticked_s = self._ticked_s, self._clock()
        if before_s is not None and not is_paused:
            played_ns = round((self._ticked_s - before_s) * self.speed * 1e9)
            self._replay.advance_to(self._replay.now_ns + played_ns)

    def change_speed(self, step: int) -> None:
        self.speed = _SPEEDS[min(max(_SPEEDS.index(self.speed) + step, 0), len(_SPEEDS) - 1)]

    def describe_speed(self) -> str:
        return f"×{self.speed:g}" if self.speed >= 1 else f"×1/{round(1 / self.speed):,}"

    def totals(self) -> Profile:
        return self._replay.totals()

    def profile(self) -> Profile:
        return self._replay.profile()
