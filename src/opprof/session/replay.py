"""A feed that plays a saved run as if it were live."""

from __future__ import annotations

import time
from collections.abc import Callable

from opprof.analysis.profile import Profile
from opprof.analysis.replay import Replay
from opprof.session.feed import Feed, Reading

_SPEEDS = tuple(factor * 10.0**power for power in range(-5, 3) for factor in (1, 2, 5))
_MIN_PLAY_S = 10


class Playback(Feed):
    """Plays at the run's own speed, or slower if it would be over too soon to read."""

    is_live = True

    def __init__(self, saved: Profile, clock: Callable[[], float] = time.monotonic) -> None:
        self.saved = saved
        self.playback = self
        self._replay = Replay(saved)
        self._clock = clock
        self._ticked_s: float | None = None
        fastest = min((self._replay.end_ns - self._replay.start_ns) / 1e9 / _MIN_PLAY_S, 1)
        self.speed = max((each for each in _SPEEDS if each <= fastest), default=_SPEEDS[0])
        self._publish()

    def tick(self, *, is_paused: bool) -> None:
        """Plays the time that has passed since the last tick."""
        before_s = self._ticked_s
        self._ticked_s = self._clock()
        if before_s is not None and not is_paused:
            played_ns = round((self._ticked_s - before_s) * self.speed * 1e9)
            self._replay.advance_to(self._replay.now_ns + played_ns)
            self._publish()

    def change_speed(self, step: int) -> None:
        self.speed = _SPEEDS[min(max(_SPEEDS.index(self.speed) + step, 0), len(_SPEEDS) - 1)]

    def describe_speed(self) -> str:
        return f"×{self.speed:g}" if self.speed >= 1 else f"×1/{round(1 / self.speed):,}"

    def _publish(self) -> None:
        replay = self._replay
        self.is_running = replay.now_ns < replay.end_ns
        # With the run's own time, rates and windows are the program's at any speed.
        position_s = (replay.now_ns - replay.start_ns) / 1e9
        self.latest = Reading(position_s, replay.totals(), replay.profile, not self.is_running)
