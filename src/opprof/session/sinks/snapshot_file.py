"""Keeps a recording's snapshot up to date, and destroys no other file in doing so."""

from __future__ import annotations

import os
import secrets
import tempfile
from pathlib import Path

from opprof import log
from opprof.analysis.profile import Profile
from opprof.errors import OpprofError
from opprof.formats.output_file import OutputFile, Overwritten
from opprof.formats.snapshot.file import KIND, NothingRecorded, write
from opprof.formats.snapshot.messages import CheckpointMessages
from opprof.model.warnings import CodedWarning, Warn

_SAVE_PERIOD_S = 3.0


class SnapshotFile:
    def __init__(self, path: str, job_pid: int) -> None:
        """Reserves the path, or raises OpprofError. The job is `job_pid` and its descendants."""
        self._job_pid = job_pid
        self._file = self._reserve(path)
        self._checkpoints = CheckpointMessages()
        self._moved: CodedWarning | None = None
        self._kept_earlier: str | None = None
        self.period_s = None if self._file.is_stream else _SAVE_PERIOD_S
        self.error: str | None = None  # of the latest write
        self.saved_path: str | None = None  # the file that has the last profile, after `close`

    @property
    def warnings(self) -> tuple[CodedWarning, ...]:
        failure = Warn.NOT_SAVED.of(error=self.error) if self.error else None
        return tuple(filter(None, (failure, self._moved)))

    @property
    def messages(self) -> list[str]:
        """What the user must be told after `close`."""
        moved = self._moved.text if self._moved else None
        return list(filter(None, (moved, self._kept_earlier, self.error)))

    def write(self, profile: Profile) -> None:
        try:
            self._write(profile)
            self.error = None
        except OpprofError as error:
            self.error = str(error)
        except Exception as error:  # the next attempt may fare better
            log.exception(error)
            self.error = f"cannot write {self._file.path}: {error!r}. Please report this."

    def close(self, profile: Profile) -> None:
        """Writes the last profile, to the temporary folder if its own path fails."""
        self.write(profile)
        self._file.close()
        if self.error is not None:
            with log.suppress(Exception):
                self.saved_path = _rescue(profile)
                self.error += f" The snapshot is in {self.saved_path} instead."
        elif not self._file.is_stream:
            self.saved_path = os.fspath(self._file.path)

    def _write(self, profile: Profile) -> None:
        if self._kept_earlier and not profile.has_data:
            return
        file = self._file
        try:
            write(profile, file, self._checkpoints)
            self._kept_earlier = None
        except NothingRecorded:
            self._kept_earlier = f"nothing was recorded, so {file.path} keeps its earlier snapshot."
        except Overwritten as error:
            taken = Path(file.path)
            self._file = self._reserve(str(taken.with_stem(f"{taken.stem}-{secrets.token_hex(4)}")))
            self._moved = Warn.SAVED_ELSEWHERE.of(error=error, path=self._file.path)
            self._kept_earlier = None
            file.close()
            write(profile, self._file)

    def _reserve(self, path: str) -> OutputFile:
        file = OutputFile(path, KIND)
        file.reserve(self._job_pid)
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
