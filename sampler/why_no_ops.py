"""Explains why no op has arrived."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence

import psutil

from opprof import procfs
from opprof.instrument.frameworks import FRAMEWORKS
from opprof.model.process import Process
from opprof.model.warnings import CodedWarning, Warn

_PYTHON = re.compile(r"python[\d.]*")
_FLAGS_THAT_SKIP_THE_AGENT = "IES"
_FLAGS_WITH_A_VALUE = "WX"
_FLAGS_THAT_NAME_THE_PROGRAM = "cm"
_BOOT_FOLDER = os.path.join("instrument", "boot")
# torch starts these with a PYTHONPATH of its own. They run none of the program's ops.
_COMPILE_WORKER = os.path.join("torch", "_inductor", "compile_worker", "__main__.py")
_CHECK_OF_VECTOR_UNITS = re.compile(r"import torch\b.*cdll\.LoadLibrary\(.*\.so", re.DOTALL)


def explain_no_ops(
    processes: Sequence[Process], *, warming_up: bool, running: bool
) -> CodedWarning:
    frameworks = sorted({name for process in processes for name in process.frameworks})
    # Every other framework imports NumPy.
    frameworks = [name for name in frameworks if name != "numpy"] or frameworks
    if warming_up:
        return Warn.WARMING_UP.of() if running else Warn.ENDED_IN_WARMUP.of()
    opening = "No op yet" if running else "No op was seen"
    if frameworks:
        kind = Warn.NO_NUMPY_OPS if frameworks == ["numpy"] else Warn.NO_OPS
        ran = "has run" if running else "ran"
        return kind.of(opening=opening, imported=" and ".join(frameworks), ran=ran)
    if processes:
        has = "has " if running else ""
        return Warn.NO_FRAMEWORK.of(opening=opening, has=has, known=", ".join(FRAMEWORKS))
    return Warn.NO_AGENT.of(opening=opening)


def find_blocked_agents(root_pid: int, connected: Collection[int]) -> dict[int, str]:
    """Finds the Python processes under the command that cannot load the agent, and says why."""
    blocked = {}
    for pid in {root_pid, *procfs.descendants(root_pid)}.difference(connected):
        try:
            if not _is_python((process := psutil.Process(pid)).exe()):
                continue
            command = process.cmdline()
            if _belongs_to_inductor(command):
                continue
            if cause := blocking_flag(command) or _lost_environment(process.environ()):
                blocked[process.pid] = cause
        except psutil.Error:
            continue
    return blocked


def _belongs_to_inductor(command: Sequence[str]) -> bool:
    is_worker = any(argument.endswith(_COMPILE_WORKER) for argument in command[:2])
    return is_worker or any(map(_CHECK_OF_VECTOR_UNITS.search, command[2:3]))


def blocking_flag(command: Sequence[str]) -> str | None:
    if not command or not _is_python(command[0]):
        return None
    arguments = iter(command[1:])
    for argument in arguments:
        if not argument.startswith("-") or argument.startswith("--"):
            return None
        for position, flag in enumerate(argument[1:], 2):
            if flag in _FLAGS_THAT_SKIP_THE_AGENT:
                return f"Python's -{flag} flag skips the start-up file that loads it. Drop the flag"
            if flag in _FLAGS_THAT_NAME_THE_PROGRAM:
                return None
            if flag in _FLAGS_WITH_A_VALUE:
                if position == len(argument):
                    next(arguments, None)
                break
    return None


def _is_python(path: str) -> bool:
    return _PYTHON.fullmatch(os.path.basename(path)) is not None


def _lost_environment(environment: dict[str, str]) -> str | None:
    if not environment:
        return None  # also how a process looks in the middle of exec or exit
    if "OPPROF_VIEWER" not in environment:
        return "a wrapper cleared its environment. Pass on PYTHONPATH and the OPPROF_ variables"
    if _BOOT_FOLDER not in environment.get("PYTHONPATH", ""):
        return 'a wrapper replaced PYTHONPATH. Extend it instead: PYTHONPATH="$PYTHONPATH:mine"'
    return None
