"""`opprof doctor`. Each check tries the thing that it reports on."""

from __future__ import annotations

import argparse
import contextlib
import importlib.util
import platform
import sys
import textwrap
import time
from collections.abc import Iterator
from pathlib import Path

from opprof.analysis.profile import Profile
from opprof.cli.commands.doctor.gpu import gpu_of, gpu_of_this_machine, other_warnings
from opprof.cli.commands.doctor.probes import Check, Probe, launch
from opprof.cli.console import say, show
from opprof.errors import OpprofError
from opprof.formats import text
from opprof.formats.report.table import describe_processes, phase_shares
from opprof.instrument.frameworks import FRAMEWORKS
from opprof.instrument.options import Options
from opprof.model.warnings import Warn
from opprof.sampler.stacks.py_spy import try_on
from opprof.session.attached import AttachedSession
from opprof.version import VERSION

_ARRAY_PROBE = "import {0}; x = {0}.ones((8, 8)); x + x; x @ x"
_NO_DEVICE = ("cudaErrorInsufficientDriver", "cudaErrorNoDevice")
_MARK_PROBE = "import opprof\nwith opprof.op('probe'): pass"
_IDLE_PROBE = "print(flush=True); input()"
# As the agent of a launched program does; see instrument/features/allow_ptrace.py.
_NAMES_ITS_TRACER = (
    "import ctypes, os; ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_ulong(os.getppid())); "
)
_WATCH_S = 1.0
_CLOCK_SOURCE = Path("/sys/devices/system/clocksource/clocksource0/current_clocksource")
_SUBJECT_WIDTH, _DETAIL_WIDTH = 20, 75


def run(arguments: argparse.Namespace) -> int:
    checks = _in_process(arguments.pid) if arguments.pid else _in_this_environment()
    for state, subject, detail in checks:
        opening = f"{state:<5}{text.printable(subject):<{_SUBJECT_WIDTH - 1}} "
        lines = textwrap.wrap(
            text.printable(detail), _DETAIL_WIDTH, break_on_hyphens=False, break_long_words=False
        )
        show(opening + ("\n" + " " * len(opening)).join(lines) + "\n")
    return 0


def _in_this_environment() -> Iterator[Check]:
    python = f"Python {platform.python_version()} ({sys.executable}), {platform.machine()}"
    yield Check("ok", f"opprof {VERSION}", python)
    yield _launching()
    yield _attaching()
    yield _sampling()
    for framework in FRAMEWORKS:
        if importlib.util.find_spec(framework) is None:
            remedy = "For a program in another environment, use `opprof doctor --pid PID`."
            yield Check("-", framework, f"Not installed here. {remedy}")
            continue
        profile, failure = launch(FRAMEWORKS[framework].probe or _ARRAY_PROBE.format(framework))
        if any(error in failure for error in _NO_DEVICE):
            yield from _without_a_device(profile, framework, failure)
        elif failure:
            yield Check("FAIL", framework, f"It does not run ({failure}). Reinstall it.")
        else:
            yield from _framework(profile, framework)
            yield from (Check("FAIL", framework, warning) for warning in other_warnings(profile))
    yield from gpu_of_this_machine()
    yield from _clock()


def _in_process(pid: int) -> Iterator[Check]:
    session = AttachedSession(pid, Options(), on_slow_answer=say)
    session.start()
    with contextlib.closing(session):
        session.wait_for_descendants()
        time.sleep(_WATCH_S)
    profile = session.latest.profile()
    if not session.has_had_answer:
        yield Check("FAIL", "Attaching", f"The agent cannot load. {profile.verdict.text}")
        return
    yield Check("ok", "Attaching", "   ".join(describe_processes(profile)[:2]))
    for framework in FRAMEWORKS:
        yield from _framework(profile, framework)
    if any(op.framework == "user" for op in profile.ops.values()):
        yield Check("ok", "Marks", _seen(profile, "user"))
    yield _stacks_of(pid)
    yield from gpu_of(profile)
    yield from (Check("warn", "", warning) for warning in other_warnings(profile))
    yield from _clock()


def _launching() -> Check:
    profile, failure = launch(_MARK_PROBE)
    if profile.ops:
        return Check("ok", "Launching", "A child process loads the agent, and its marks arrive.")
    return Check("FAIL", "Launching", " ".join(profile.warnings) or f"{failure}. Reinstall opprof.")


def _attaching() -> Check:
    with Probe([sys.executable, "-c", _IDLE_PROBE]) as child:
        assert child.stdout is not None
        child.stdout.readline()
        try:
            session = AttachedSession(child.pid, Options())
            session.start()
            session.close()
        except OpprofError as error:
            cause = str(error).replace(f"process {child.pid}", "a process")
            return Check("FAIL", "Attaching", cause.replace(f"--pid {child.pid}", "--pid PID"))
        finally:
            child.kill()
    return Check("ok", "Attaching", "A running process of yours answers.")


def _sampling() -> Check:
    with Probe([sys.executable, "-c", _NAMES_ITS_TRACER + _IDLE_PROBE]) as child:
        assert child.stdout is not None
        child.stdout.readline()
        try:
            return _stacks_of(child.pid)
        finally:
            child.kill()


def _stacks_of(pid: int) -> Check:
    try:
        try_on(pid)
    except OpprofError as error:
        return Check("warn", "Stacks", f"--stacks will find none: {error}")
    return Check("ok", "Stacks", "py-spy reads a running process's Python stacks.")


def _framework(profile: Profile, framework: str) -> Iterator[Check]:
    versions = {each.frameworks.get(framework) for each in profile.processes} - {None}
    subject = " ".join([framework, *sorted(filter(None, versions))])
    problems = {(each.code, each.framework) for each in profile.coded_warnings}
    if not versions:
        yield Check("-", framework, "Not imported.")
    elif seen := _seen(profile, framework):
        yield Check("ok", subject, seen)
    elif (Warn.NOT_HOOKED.code, framework) in problems:
        yield Check("FAIL", subject, "Not hooked; see below.")
    else:
        yield Check("ok", subject, "Hooked, but no op ran, so no phase could be checked.")


def _without_a_device(profile: Profile, framework: str, failure: str) -> Iterator[Check]:
    """Reports on a framework that found no GPU. Its self-tests need none, and so have run."""
    versions = [each.frameworks.get(framework, "") for each in profile.processes]
    problems = [each.text for each in profile.coded_warnings if each.framework == framework]
    opening = "No" if problems else "Its hooks pass their self-tests, but no"
    yield Check(
        "warn",
        " ".join([framework, *versions[:1]]),
        f"{opening} op can run here ({failure.partition(': ')[2]}). "
        "It needs an NVIDIA GPU, and a driver for its CUDA version.",
    )
    yield from (Check("FAIL", framework, problem) for problem in problems)


def _seen(profile: Profile, framework: str) -> str:
    ops = [op for op in profile.ops.values() if op.framework == framework]
    phases = [phase for phase in phase_shares(ops) if phase != "other"]
    return f"Seen: {', '.join(['ops', *phases])}." if ops else ""


def _clock() -> Iterator[Check]:
    with contextlib.suppress(OSError):
        if (source := _CLOCK_SOURCE.read_text().strip()) == "tsc":
            yield Check("ok", "Clock", "The processor's counter is read directly.")
        else:
            yield Check(
                "warn",
                "Clock",
                f"The kernel's clock source is {source}, so timing an op costs more. If tsc is "
                "available, boot with clocksource=tsc.",
            )
