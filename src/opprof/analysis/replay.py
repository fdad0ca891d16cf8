"""Rebuilds a saved run as it stood at earlier moments, by summing its single events."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from opprof.analysis.event_sums import Player
from opprof.analysis.profile import Profile
from opprof.model.process import Process, with_newest_events
from opprof.model.warnings import Warn


class Replay:
    """A position in a saved run. Times are Unix nanoseconds, and only move forward."""

    def __init__(self, profile: Profile) -> None:
        self._players = [Player(each) for each in profile.processes if each.event_count]
        processes = [player.process for player in self._players]
        self.start_ns = min((each.start_ns + each.wall_offset_ns for each in processes), default=0)
        self.end_ns = max((each.end_ns + each.wall_offset_ns for each in processes), default=0)
        self.now_ns = self.start_ns
        held = sum(len(sums) for player in self._players for sums in player.ops)
        warnings = profile.run_warnings
        if held < (made := sum(op.calls for op in profile.ops.values())):
            warnings = (Warn.PARTIAL_REPLAY.of(held=held, made=made), *warnings)
        self._empty = replace(profile, processes=(), run_warnings=warnings)

    def advance_to(self, time_ns: int) -> None:
        self.now_ns = min(max(time_ns, self.now_ns), self.end_ns)

    def totals(self) -> Profile:
        """Returns the totals of the calls that have finished, without the timeline."""
        return replace(self._empty, processes=tuple(map(self._totals, self._begun())))

    def profile(self) -> Profile:
        """Adds the events that have begun, so that a GPU does not look idle in a long kernel."""
        processes = [each.with_events(self._totals(each)) for each in self._begun()]
        if self.now_ns < self.end_ns:
            processes = with_newest_events(processes)
        return replace(self._empty, processes=tuple(processes))

    def _totals(self, player: Player) -> Process:
        return player.totals_at(self.now_ns - player.process.wall_offset_ns)

    def _begun(self) -> Iterator[Player]:
        for player in self._players:
            if player.process.start_ns + player.process.wall_offset_ns <= self.now_ns:
                yield player
