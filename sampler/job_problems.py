"""What went wrong in recording a job, as opposed to any one of its processes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from opprof import log
from opprof.errors import OpprofError
from opprof.model.warnings import CodedWarning, Warn

_MAX_FAILURES = 1000
_MAX_LISTED_CAUSES = 3


class JobProblems:
    """Any thread may add to these."""

    def __init__(self) -> None:
        self.failures: dict[int, str | OpprofError] = {}  # why the agent did not load, by pid
        self.has_missed_calls = False
        self._warnings: dict[str, CodedWarning] = {}  # the first of each code

    def add(self, warning: CodedWarning, *, misses_calls: bool = True) -> None:
        self._warnings.setdefault(warning.code, warning)
        if misses_calls:
            self.has_missed_calls = True

    def add_failure(self, pid: int, cause: str | OpprofError) -> None:
        self.has_missed_calls = True
        if len(self.failures) < _MAX_FAILURES:
            self.failures.setdefault(pid, cause)

    @contextlib.contextmanager
    def catching_errors(self) -> Iterator[None]:
        """Turns an exception into a warning, as the rest of the recording is worth saving."""
        try:
            yield
        except Exception as error:
            log.exception(error)
            self.add(Warn.INTERNAL_ERROR.of(error=describe_error(error)))

    def warnings(self) -> Iterator[CodedWarning]:
        yield from self._warnings.copy().values()
        pids_by_cause: dict[str, list[int]] = {}
        for pid, cause in self.failures.copy().items():
            pids_by_cause.setdefault(str(cause).rstrip("."), []).append(pid)
        are_all = len(self.failures) < _MAX_FAILURES
        groups = list(pids_by_cause.items())
        for cause, pids in groups[:_MAX_LISTED_CAUSES]:
            yield Warn.AGENT_NOT_LOADED.of(pids=describe_pids(pids, are_all=are_all), cause=cause)
        # An error in attaching names its process, so each worker of a pool has a cause of its own.
        if others := [pid for _, pids in groups[_MAX_LISTED_CAUSES:] for pid in pids]:
            yield Warn.MORE_AGENTS_NOT_LOADED.of(pids=describe_pids(others, are_all=are_all))


def describe_pids(pids: Sequence[int], *, are_all: bool = True) -> str:
    if len(pids) == 1:
        return str(pids[0])
    return f"{pids[0]} and {'' if are_all else 'at least '}{len(pids) - 1:,} more"


def describe_error(error: Exception) -> str:
    return valid_text(f"{type(error).__name__}: {error}")


def valid_text(text: str) -> str:
    """Escapes the bytes that Python could not decode, which a snapshot cannot store."""
    return text.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")
