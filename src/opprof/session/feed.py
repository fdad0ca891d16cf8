"""What the screen needs from the rest of opprof."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from opprof.analysis.profile import Profile


class Program(Protocol):
    @property
    def exit_code(self) -> int | None: ...

    @property
    def has_ended(self) -> bool: ...

    @property
    def is_stopped(self) -> bool: ...

    def output_since(self, position: int, at_most: int | None = None) -> tuple[bytes, int]:
        """The newest output after `position`, and the position of its end."""

    def type(self, keys: bytes) -> bool:
        """Returns whether the program's terminal took all the keys."""

    def resize(self, columns: int, lines: int) -> None: ...


class Attachment(Protocol):
    """A process that opprof did not start, so it has neither its terminal nor its exit status."""

    @property
    def has_ended(self) -> bool: ...

    @property
    def is_stopped(self) -> bool: ...


class Feed(Protocol):
    """With neither a program nor an attachment, the figures are saved ones and never change."""

    @property
    def program(self) -> Program | None: ...

    @property
    def attachment(self) -> Attachment | None: ...

    def totals(self) -> Profile:
        """The present figures; cheap enough to ask for several times a second."""

    def profile(self) -> Profile:
        """Everything, for a snapshot. May be called from another thread."""


@runtime_checkable
class Recorder(Protocol):
    """A feed that can be asked to record more."""

    def switch_on(self, requested: int) -> None:
        """`requested` has the bits of instrument.options."""


@dataclass(frozen=True)
class SavedFeed:
    saved: Profile
    program: None = None
    attachment: None = None

    def totals(self) -> Profile:
        return self.saved

    def profile(self) -> Profile:
        return self.saved


def is_live(feed: Feed) -> bool:
    """Whether the figures come in over time. It stays true when they have ended."""
    return feed.program is not None or feed.attachment is not None


def is_running(feed: Feed) -> bool:
    source = feed.program or feed.attachment
    return source is not None and not source.has_ended


def switch_on(feed: Feed, requested: int) -> bool:
    """Returns whether the feed could be asked."""
    if not isinstance(feed, Recorder) or not is_running(feed):
        return False
    feed.switch_on(requested)
    return True
