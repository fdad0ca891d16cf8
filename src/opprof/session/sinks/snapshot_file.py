"""Saves a recording's snapshots, at the cost of no other file."""

from __future__ import annotations

import os
import secrets
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

from opprof.analysis.profile import Profile
from opprof.console import FAILURE, say
from opprof.errors import OpprofError
from opprof.formats.output_file import OutputFile, Overwritten
from opprof.formats.snapshot import file as snapshot_file
from opprof.model.warnings import CodedWarning, Warn


class Saver:
    """Making one reserves the path, or raises OpprofError. Without a path it saves nothing."""

    def __init__(self, path: str | None, job_pid: int) -> None:
        self._job_pid = job_pid
        self._file = None if path is None else _reserved(path, job_pid)
        self.saved_path: str | None = None
        self._saving = threading.Lock()
        self._error: str | None = None
        self._moved: CodedWarning | None = None
        self._kept_earlier: str | None = None

    @property
    def warnings(self) -> tuple[CodedWarning, ...]:
        failure = Warn.NOT_SAVED.of(error=self._error) if self._error else None
        return tuple(filter(None, (failure, self._moved)))

    def save(self, read: Callable[[], Profile], *, is_last: bool = False) -> None:
        with self._saving:
            if self._file is None or (self._file.is_stream and not is_last):
                return
            try:
                self._write(read(), self._file)
                self._error = None
                self.saved_path = None if self._file.is_stream else str(self._file.path)
            except OpprofError as error:
                self._error = str(error)
            except Exception as error:  # the next attempt may fare better
                self._error = f"cannot write {self._file.path}: {error!r}. Please report this."
            if is_last:
                self._file.close()

    def conclude(self, read: Callable[[], Profile], status: int) -> int:
        """opprof's exit status, after the last save. An unwritten snapshot goes somewhere else."""
        if self._moved:
            say(self._moved.text)
        if self._kept_earlier:
            say(self._kept_earlier)
        if self._error is None:
            return status
        try:
            self.saved_path = None
            self.saved_path = _rescue(read())
            say(f"{self._error} The snapshot is in {self.saved_path} instead.")
        except Exception:
            say(self._error)
        return status or FAILURE

    def _write(self, profile: Profile, file: OutputFile) -> None:
        if self._kept_earlier and not profile.has_data:
            return
        try:
            snapshot_file.write(profile, file)
            self._kept_earlier = None
        except snapshot_file.NothingRecorded:
            self._kept_earlier = f"nothing was recorded, so {file.path} keeps its earlier snapshot."
        except Overwritten as error:
            taken = Path(file.path)
            free = taken.with_stem(f"{taken.stem}-{secrets.token_hex(4)}")
            self._file = _reserved(str(free), self._job_pid)
            self._moved = Warn.SAVED_ELSEWHERE.of(error=error, path=self._file.path)
            self._kept_earlier = None
            file.close()
            snapshot_file.write(profile, self._file)


def _reserved(path: str, job_pid: int) -> OutputFile:
    file = OutputFile(path, snapshot_file.KIND)
    file.reserve(job_pid)
    return file


def _rescue(profile: Profile) -> str:
    descriptor, path = tempfile.mkstemp(prefix="rescued-", suffix=".opprof")
    os.close(descriptor)
    try:
        profile.save(path)
    except Exception:
        os.unlink(path)
        raise
    return path
