"""Finds Python processes: those under a launcher, and those that the user could choose from."""

from __future__ import annotations

import os
from collections.abc import Collection
from typing import NamedTuple

import psutil

from opprof import log, procfs
from opprof.instrument.frameworks import FRAMEWORKS
from opprof.target.attach.injector import MIN_FORK_AGE_S
from opprof.target.attach.interpreter import looks_like_python

_FRAMEWORK_LIBRARIES = {each.library: name for name, each in FRAMEWORKS.items() if each.library}
_LOADING_TIME_S = 2.0
_HELPER_MARK = "from opprof.target.attach."


class Candidate(NamedTuple):
    pid: int
    user: str
    command: tuple[str, ...]
    frameworks: tuple[str, ...]
    age_s: float


class ProcessTree:
    """A process and its descendants. Each program that one of them runs is reported once."""

    def __init__(self, root: psutil.Process) -> None:
        self._root = root
        self._seen: set[tuple[int, float, int, bool]] = set()

    def new_pythons(self, connected: Collection[int]) -> list[int]:
        """Returns the Python processes in the tree that still need attaching to."""
        if not self._root.is_running():  # its pid may be another's by now
            return []
        members = {self._root.pid, *procfs.descendants(self._root.pid)}
        if os.getpid() in members:
            members -= {each.pid for each in _ourselves()}
        found, present = [], set()
        for pid in sorted(members):
            try:
                stat = procfs.stat(pid)
                program = pid, stat.started_s, stat.stack, stat.has_not_execed
                if program in self._seen or stat.state in "ZX":
                    present.add(program)
                elif pid in connected and (stat.has_not_execed or not self._seen):
                    present.add(program)  # a forked child brings its own segment
                elif stat.has_not_execed and stat.age_s < MIN_FORK_AGE_S and self._seen:
                    continue  # too young; in the first search, the injector waits instead
                elif _may_be_python(pid):
                    present.add(program)
                    found.append(pid)
                elif stat.age_s > _LOADING_TIME_S:
                    present.add(program)
            except OSError as error:
                log.exception(error)
        self._seen = present
        return found


def candidates() -> list[Candidate]:
    """Lists the user's Python processes, or all for root. Those with a framework come first."""
    found = []
    for process in set(psutil.process_iter()) - _ourselves():
        try:
            if os.geteuid() not in (0, process.uids().real):
                continue
            maps, command = procfs.mappings(process.pid), tuple(process.cmdline())
            if looks_like_python(maps) and not _is_opprof(command):
                names = {_FRAMEWORK_LIBRARIES.get(each.name.partition(".")[0]) for each in maps}
                frameworks = tuple(sorted(filter(None, names)))
                age_s = procfs.stat(process.pid).age_s
                found.append(Candidate(process.pid, process.username(), command, frameworks, age_s))
        except (OSError, psutil.Error):
            continue
    return sorted(found, key=lambda each: (not each.frameworks, each.pid))


def _may_be_python(pid: int) -> bool:
    try:
        return looks_like_python(procfs.mappings(pid))
    except PermissionError:  # trying to attach gives the user the reason
        return procfs.status(pid)["Name"].startswith(("python", "pt_"))


def _ourselves() -> set[psutil.Process]:
    viewer = psutil.Process()
    return {viewer, *(each for each in viewer.children() if _is_helper(each))}


def _is_helper(process: psutil.Process) -> bool:
    try:
        command = process.cmdline()
        return (
            any(_HELPER_MARK in each for each in command) or command == psutil.Process().cmdline()
        )
    except psutil.Error:
        return True


def _is_opprof(command: tuple[str, ...]) -> bool:
    is_command = "opprof" in map(os.path.basename, command[:3])
    return is_command or any(_HELPER_MARK in each or "/opprof/target/" in each for each in command)
