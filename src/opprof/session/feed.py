"""What the screen reads: a live session, a replay or a saved profile."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, Protocol

from opprof.analysis.profile import Profile

if TYPE_CHECKING:
    from opprof.session.replay import Playback


class Reading(NamedTuple):
    """A feed's figures at one moment."""

    time_s: float  # rates and windows go by this clock
    totals: Profile  # may lack the slices and the timelines
    profile: Callable[[], Profile]  # builds the whole profile, on the caller's thread
    is_last: bool = False
    brief_profile: Callable[[], Profile] | None = None  # the same but cheaper, with fewer events
    cpu_s: float = 0  # what taking this reading cost

    def brief(self) -> Profile:
        return (self.brief_profile or self.profile)()


class ChildProcess(Protocol):
    pid: int

    @property
    def exit_code(self) -> int | None: ...

    @property
    def has_ended(self) -> bool: ...


class Program(ChildProcess, Protocol):
    """A program that runs on a terminal of opprof's."""

    def output_since(self, position: int, at_most: int | None = None) -> tuple[bytes, int]:
        """Returns the newest output after `position`, and the position of its end."""

    def type(self, keys: bytes) -> bool:
        """Sends keys, and returns whether the program's terminal took them all."""

    def resize(self, columns: int, lines: int) -> None: ...


class Feed:
    """A source of readings. None of its methods waits for the sampler."""

    latest: Reading
    program: Program | None = None
    playback: Playback | None = None  # the controls of a replay
    is_live = False  # whether the figures come in over time; stays true when they have ended
    is_running = False
    is_stopped = False  # as by SIGSTOP

    @property
    def is_recording(self) -> bool:
        return self.is_running and self.playback is None

    @property
    def has_fresh_events(self) -> bool:
        """False once a running program may have overwritten the events of the latest reading."""
        return True

    def refresh(self, then: Callable[[], object]) -> None:
        """Asks for a new reading. Calls `then`, perhaps on another thread, once it is `latest`."""
        then()

    def switch_on(self, requested: int) -> bool:
        """Requests more options, as the bits of instrument.options. Returns whether it could."""
        return False


class SavedFeed(Feed):
    def __init__(self, saved: Profile) -> None:
        self.latest = Reading(0, saved, lambda: saved, is_last=True)
