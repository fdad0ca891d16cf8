"""One node's snapshot, as it is rewritten."""

from __future__ import annotations

import os
import stat
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from opprof.analysis.profile import Profile, Readers
from opprof.errors import OpprofError
from opprof.formats.snapshot.excerpts import Excerpt
from opprof.formats.snapshot.file import MAX_BYTES, OPENING
from opprof.session.history import WINDOWS_S, ProcessKey, key_of
from opprof.session.rates import RateMeter

# A recorder's pace changes with the cost of saving, so a gap must be long by both measures.
_MIN_SILENCE_S = 30
_SILENT_GAPS = 3
_GAPS_KEPT = 4
_LONGEST_WINDOW_S = max(filter(None, WINDOWS_S))
# Earlier saves are thinned out, so that a window can be longer than asked by this share.
_WINDOW_SLACK = 0.5
# The processes of one save are read within a moment of each other, unless they have ended.
_ENDED_BEFORE_NS = 10**9


@dataclass(frozen=True, eq=False)
class Save:
    """One version of the file. It is kept encoded, as a window needs only one of them."""

    time_s: float  # on the node's wall clock
    excerpt: Excerpt


@dataclass(frozen=True, eq=False)
class Content:
    """The newest version that could be read, and what its changes have shown."""

    profile: Profile
    saves: tuple[Save, ...]  # the oldest first; the last is that of `profile`
    call_rates: Mapping[ProcessKey | None, Sequence[float]]
    step_rate: float | None
    ended: frozenset[ProcessKey]

    @property
    def time_s(self) -> float:
        return self.saves[-1].time_s

    @property
    def is_detailed(self) -> bool:
        return self.saves[-1].excerpt.is_detailed

    @cached_property
    def length_s(self) -> float:
        """For how long the node had been recorded."""
        processes = self.profile.processes
        starts_ns = (each.start_ns - each.startup_ns + each.wall_offset_ns for each in processes)
        return self.time_s - min(starts_ns, default=self.time_s * 1e9) / 1e9

    @property
    def is_last(self) -> bool:
        """Whether the recorder has written this at its end."""
        return self.profile.exit_code is not None or self.profile.complete is not False


class NodeFile:
    """Only one thread may use it. Times that are passed in are on the viewer's monotonic clock."""

    def __init__(self, path: str, now_s: float, *, is_late: bool) -> None:
        """`is_late` says that the file was absent at the last look, so it has just been written."""
        self.path = path
        self.first_look_s = now_s
        self.content: Content | None = None
        self.problem: str | None = None  # why the file as it is now cannot be read
        self.is_snapshot = False  # whether it has ever begun like one
        self.is_missing = False
        self.modified_s = 0.0  # on the file system's clock
        self.changed_s: float | None = None  # when `content` was seen to change
        self._has_looked = is_late
        self._version: object = None  # of the file when it was last read
        self._hash = 0  # of what was read then
        self._attempt: object = None  # the same at the last attempt, with the degree of detail
        self._gaps_s: deque[float] = deque(maxlen=_GAPS_KEPT)
        self._meter = RateMeter()

    @property
    def patience_s(self) -> float:
        """The age beyond which the recorder is taken to have stopped."""
        return max(_MIN_SILENCE_S, _SILENT_GAPS * max(self._gaps_s, default=0))

    @property
    def is_detailed(self) -> bool:
        return self.content is not None and self.content.is_detailed

    def look(self, now_s: float, *, is_detailed: bool) -> None:
        """Reads the file if it has changed, or if it was read in another degree of detail."""
        try:
            self._read(now_s, is_detailed=is_detailed)
        except OSError as error:
            self._attempt = None
            self.is_missing = isinstance(error, FileNotFoundError)
            self.problem = f"cannot read {self.path}: {error.strerror}."
        except OpprofError as error:
            self.problem = str(error)
        self._has_looked = True

    def _read(self, now_s: float, *, is_detailed: bool) -> None:
        # NFS may answer a stat from its cache, but asks the server when a file is opened.
        with open(self.path, "rb", opener=_without_blocking) as source:
            status = os.fstat(source.fileno())
            version = status.st_ino, status.st_size, status.st_mtime_ns
            if self._attempt == (version, is_detailed):
                return
            self._attempt, self.is_missing = (version, is_detailed), False
            is_plain = stat.S_ISREG(status.st_mode) and status.st_size <= MAX_BYTES
            if not (is_plain and source.peek(len(OPENING)).startswith(OPENING)):
                what = "empty" if is_plain and not status.st_size else "not an opprof snapshot"
                raise OpprofError(f"{self.path} is {what}.")
            self.is_snapshot = True
            excerpt = Excerpt.read(
                source.fileno(), status.st_size, self.path, is_detailed=is_detailed
            )
        known = self.content if self.is_detailed == is_detailed else None
        # The file of a dead node is no newer for being copied again.
        if known is None or hash(excerpt) != self._hash:
            profile = excerpt.decode(known.profile if known else None)
            sources = frozenset([Readers(status.st_mode, status.st_gid)])
            self._hash, excerpt = hash(excerpt), excerpt.for_subtracting()
            self.content = self._followed(known, replace(profile, sources=sources), excerpt, now_s)
            if version != self._version:
                self._note_change(now_s, status.st_mtime, continues=len(self.content.saves) > 1)
        self._version, self.problem = version, None

    def _note_change(self, now_s: float, modified_s: float, *, continues: bool) -> None:
        if continues and self.changed_s is not None:
            self._gaps_s.append(now_s - self.changed_s)
        self.changed_s = now_s if self._has_looked else None
        self.modified_s = modified_s

    def _followed(
        self, known: Content | None, profile: Profile, excerpt: Excerpt, now_s: float
    ) -> Content:
        ends_ns = {key_of(each): each.end_ns + each.wall_offset_ns for each in profile.processes}
        time_ns = max(ends_ns.values(), default=0)
        save = Save(time_ns / 1e9, excerpt)
        earlier: tuple[Save, ...] = ()
        if known and _continues(profile, known.profile):
            if save.time_s <= known.time_s:  # all its processes have ended, as before a restart
                save = Save(known.time_s + now_s - (self.changed_s or self.first_look_s), excerpt)
            earlier = _thinned(known.saves, save)
        else:
            self._meter = RateMeter()
        meter = self._meter
        meter.add(save.time_s, profile)
        ended = meter.ended | {
            key for key, ns in ends_ns.items() if ns < time_ns - _ENDED_BEFORE_NS
        }
        rates = {key: tuple(each) for key, each in meter.calls.items()}
        step_rate = meter.steps[-1] if meter.steps else None
        return Content(profile, (*earlier, save), rates, step_rate, frozenset(ended))


def _without_blocking(path: str, flags: int) -> int:
    """Opening a named pipe would otherwise wait for a writer."""
    return os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY)


def _continues(profile: Profile, earlier: Profile) -> bool:
    """Returns False if the file now holds another run, or an older copy."""
    ends_ns = {key_of(each): each.end_ns for each in earlier.processes}
    shared = [each for each in profile.processes if key_of(each) in ends_ns]
    return bool(shared) and all(each.end_ns >= ends_ns[key_of(each)] for each in shared)


def _thinned(saves: Sequence[Save], newest: Save) -> tuple[Save, ...]:
    """Returns those of the earlier saves that a window may yet begin at."""
    kept: list[Save] = []
    for save, following in zip(saves, [*saves[1:], newest], strict=True):
        age_s = newest.time_s - following.time_s
        is_spare = kept and following.time_s - kept[-1].time_s <= age_s * _WINDOW_SLACK
        if age_s < _LONGEST_WINDOW_S and not is_spare:
            kept.append(save)
    return tuple(kept)
