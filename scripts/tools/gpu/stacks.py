"""Collects the stacks of a hung program, since a run on a GPU may be hard to repeat."""

import contextlib
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

_TIMEOUT_S = 15


def describe_threads(pid: int) -> str:
    return "\n".join([*_from_the_kernel(pid), _from_a_debugger(pid)])


def _from_the_kernel(pid: int) -> Iterator[str]:
    for thread in sorted(Path(f"/proc/{pid}/task").glob("*")):
        for name in ("comm", "wchan", "syscall", "stack"):
            with contextlib.suppress(OSError):
                yield f"{thread.name} {name}: {(thread / name).read_text().strip()}"


def _from_a_debugger(pid: int) -> str:
    commands = [
        *(
            [gdb, "-nx", "-batch", "-ex", "thread apply all bt", "-p"]
            for gdb in ("gdb", "cuda-gdb")
        ),
        ["py-spy", "dump", "--native", "--pid"],
    ]
    for command in commands:
        if shutil.which(command[0]):
            try:
                found = subprocess.run(
                    [*command, str(pid)],
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    errors="replace",
                    timeout=_TIMEOUT_S,
                )
            except subprocess.TimeoutExpired:
                return f"{command[0]} took over {_TIMEOUT_S} s"
            return found.stdout + found.stderr
    return "There is no gdb, cuda-gdb or py-spy for native stacks."
