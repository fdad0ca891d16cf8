"""An `opprof` command that is forked, since loading opprof takes longer than attaching."""

import importlib
import multiprocessing
import os
import sys

from opprof.cli import main
from tools.soak.target import HarmError

_TIMEOUT_S = 60

for module in ("cli.commands.record", "session.attached"):
    importlib.import_module(f"opprof.{module}")


class Viewer:
    def __init__(self, arguments: list[str]) -> None:
        reader, writer = os.pipe()
        self._process = multiprocessing.get_context("fork").Process(
            target=_run, args=(arguments, writer)
        )
        self._process.start()
        os.close(writer)
        self.stderr = open(reader)  # noqa: SIM115
        assert self._process.pid is not None
        self.pid = self._process.pid

    def send_signal(self, number: int) -> None:
        if self._process.is_alive():
            os.kill(self.pid, number)

    def kill(self) -> None:
        self._process.kill()

    def wait(self) -> int:
        self._process.join(_TIMEOUT_S)
        if self._process.exitcode is None:
            raise HarmError("a viewer hangs")
        return self._process.exitcode

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self.stderr.close()


def _run(arguments: list[str], stderr: int) -> None:
    os.dup2(stderr, sys.stderr.fileno())
    sys.exit(main(arguments))
