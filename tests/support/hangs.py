"""Records programs that never end, and reads their snapshots as they go."""

import contextlib
import os
import signal
import time
from dataclasses import replace

import psutil

import opprof
from tests.support.helpers import OPPROF, PROGRAMS
from tests.support.running import Program


def site_of(program, comment):
    """The line of a test program that ends with this comment."""
    lines = (PROGRAMS / f"{program}.py").read_text().splitlines()
    [number] = [number for number, line in enumerate(lines, 1) if line.endswith(f"# {comment}")]
    return f"{program}.py:{number}"


@contextlib.contextmanager
def running(command, **options):
    """Starts a command, and kills it afterwards with all that it has started."""
    with Program(command, **options) as program:
        try:
            yield program
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(program.pid, signal.SIGKILL)


def recording(snapshot, command, *flags, **options):
    return running([*OPPROF, "record", "-o", snapshot, *flags, "--", *command], **options)


def read_pids(program, count):
    """Reads the lines on which a program gives the name and the processes of each of its cases."""
    lines = (program.stdout.readline().split() for _ in range(count))
    return {case: list(map(int, pids)) for case, *pids in lines}


def with_descendants(pids):
    families = (psutil.Process(pid).children(recursive=True) for pid in pids)
    return [*pids, *(child.pid for family in families for child in family)]


def only(profile, pids):
    """The profile as if these processes were the whole job."""
    return replace(profile, processes=tuple(each for each in profile.processes if each.pid in pids))


def wait_for_snapshot(snapshot, condition):
    deadline, read_at, profile = time.monotonic() + 90, None, None
    while time.monotonic() < deadline:
        if snapshot.exists() and snapshot.stat().st_size and snapshot.stat().st_mtime_ns != read_at:
            read_at, profile = snapshot.stat().st_mtime_ns, opprof.load(snapshot)
            if condition(profile):
                return profile
        time.sleep(0.1)
    raise AssertionError(profile and [each.stall for each in profile.processes])


def is_stuck(profile):
    return profile.verdict.kind == "stuck"


def is_long_blocked(profile):
    """Whether every process has stacks, and has been blocked for longer than any short limit."""
    return bool(profile.processes) and all(_has_lasted(each.stall) for each in profile.processes)


def _has_lasted(stall):
    if stall is None or not (thread := stall.main_thread).frames:
        return False
    # A loader's idle worker wakes every 5 s, and a sender more often.
    may_wake = thread.wait in ("input", "sleep") and not thread.holds_gil
    return (stall.length_ns if may_wake else stall.blocked_ns(thread)) > 6e9
