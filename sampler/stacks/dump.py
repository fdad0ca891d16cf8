"""Has py-spy read every thread's stack once, without pausing the process."""

from __future__ import annotations

import ctypes
import json
import os
import subprocess
import time
from typing import Any, NamedTuple

from opprof.errors import OpprofError
from opprof.model.stacks import Frame
from opprof.sampler.cells import numbered_path
from opprof.sampler.job_problems import valid_text
from opprof.sampler.stacks.py_spy import failure, find_py_spy
from opprof.sampler.stacks.py_spy_output import MAX_TEXT_LENGTH, shortened

_TIMEOUT_S = 15
_MFD_CLOEXEC = 1
_MAX_OUTPUT_BYTES = 32 << 20


class ThreadStack(NamedTuple):
    pthread: int
    tid: int | None  # in the process's own namespace; Python 3.10 does not tell it
    name: str
    holds_gil: bool
    frames: tuple[Frame, ...]  # outermost first


class StackDump:
    """One run of `py-spy dump`. No method waits for it."""

    def __init__(self, pid: int) -> None:
        command = [find_py_spy(), "dump", "--nonblocking", "--json", f"--pid={pid}"]
        self._deadline = time.monotonic() + _TIMEOUT_S
        self._files: list[int] = []
        try:
            for _ in range(2):
                self._files.append(_memory_file())
            self._process = subprocess.Popen(
                command,
                env=os.environ | {"RUST_BACKTRACE": "0", "RUST_LOG": "off"},
                stdin=subprocess.DEVNULL,
                stdout=self._files[0],
                stderr=self._files[1],
                start_new_session=True,  # out of the reach of the terminal's Ctrl-C
            )
        except OSError as error:
            self._close_files()
            raise OpprofError(f"py-spy cannot be started ({error}). Reinstall it.") from error

    @property
    def is_over(self) -> bool:
        return self._process.poll() is not None or time.monotonic() > self._deadline

    def stacks(self) -> list[ThreadStack]:
        """Returns the stacks of a run that is over, or raises OpprofError."""
        output, printed = (
            os.pread(file, min(os.fstat(file).st_size, _MAX_OUTPUT_BYTES), 0).decode(
                errors="replace"
            )
            for file in self._files
        )
        if (status := self._process.poll()) is None:
            raise OpprofError(f"py-spy has not read them in {_TIMEOUT_S} s.")
        if status:
            raise failure(printed, status)
        try:
            return list(map(_stack, json.loads(output)))
        except (ValueError, LookupError, TypeError) as error:
            raise OpprofError("py-spy's output cannot be read. Install py-spy 0.4.") from error

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._close_files()

    def _close_files(self) -> None:
        while self._files:
            os.close(self._files.pop())


def _memory_file() -> int:
    # conda's builds of Python have no os.memfd_create.
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"py-spy", _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def _stack(thread: dict[str, Any]) -> ThreadStack:
    frames = [
        Frame(
            _text(each["name"]),
            numbered_path(_text(each["filename"])),
            min(max(each["line"], 0), 2**31 - 1),
        )
        for each in reversed(thread["frames"])
    ]
    name = _text(thread["thread_name"] or "")
    holds_gil = bool(thread["owns_gil"])
    pthread, tid = int(thread["thread_id"]), thread["os_thread_id"]
    return ThreadStack(pthread, tid, name, holds_gil, tuple(shortened(frames)))


def _text(text: str) -> str:
    return valid_text(text[:MAX_TEXT_LENGTH])
