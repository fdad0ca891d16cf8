"""Starts one of the programs, and checks that it is still well."""

import contextlib
import re
import select
import subprocess
import sys
import tempfile
from pathlib import Path

from tools.soak import programs

_TIMEOUT_S = 60


class HarmError(Exception):
    pass


class Target:
    def __init__(self, name: str) -> None:
        self.name = name
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, programs.__file__, name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
            bufsize=0,
        )
        self.pid = self._process.pid
        if name == "importing":
            self._await_line()
        else:
            self.check()

    @property
    def tracer(self) -> int:
        return int(self._status("TracerPid"))

    def check(self) -> None:
        """Raises HarmError unless all its loops go on, with right results and no complaint."""
        assert self._process.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(b"\n")
        self._await_line()
        if self._status("State") == "T":
            raise self._harm("was left stopped")
        if self._errors.tell():
            raise self._harm("complained")

    def end(self) -> None:
        self._process.communicate(timeout=_TIMEOUT_S)
        if self._process.returncode:
            raise self._harm(f"ended with status {self._process.returncode}")

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._errors.close()

    def _await_line(self) -> None:
        assert self._process.stdout is not None
        if not select.select([self._process.stdout], [], [], _TIMEOUT_S)[0]:
            raise self._harm(f"hangs in state {self._status('State')}")
        if not self._process.stdout.readline():
            raise self._harm(f"ended with status {self._process.wait()}")

    def _status(self, field: str) -> str:
        found = re.search(rf"^{field}:\s*(\S+)", Path(f"/proc/{self.pid}/status").read_text(), re.M)
        assert found is not None
        return found[1]

    def _harm(self, what: str) -> HarmError:
        self._errors.seek(0)
        return HarmError(f"{self.name} {what}\n{self._errors.read().decode(errors='replace')}")
