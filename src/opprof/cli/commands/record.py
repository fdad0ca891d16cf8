"""`opprof record`."""

from __future__ import annotations

import argparse
import os
import shlex

from opprof.analysis.profile import Profile
from opprof.console import say
from opprof.errors import OpprofError
from opprof.formats import text
from opprof.formats.output_file import require_unshared
from opprof.instrument.options import Options
from opprof.session.launched import Plan, Session
from opprof.target.launch.command import exit_status
from opprof.target.launch.foreground import ForegroundProgram


def run(arguments: argparse.Namespace) -> int:
    if arguments.command and arguments.pid:
        raise OpprofError("give either --pid or a command after --, not both.")
    if not arguments.command and not arguments.pid:
        raise OpprofError(
            "no command to run. Put it after --, as in `opprof record -o FILE -- python infer.py`, "
            "or give --pid."
        )
    require_unshared(arguments.output, (2,) if arguments.pid else (1, 2))
    options = arguments.options
    if arguments.pid:
        profile, status, path = follow(arguments.pid, options, arguments.output, arguments.duration)
    else:
        profile, status, path = run_in_foreground(
            Plan(arguments.command, options, arguments.output, arguments.duration)
        )
    for warning in profile.warnings:
        say(warning)
    if profile.ops and os.isatty(2) and path is not None:
        calls = text.plural(sum(op.calls for op in profile.ops.values()), "call")
        say(f"recorded {calls}. See them with `opprof top {shlex.quote(path)}`.")
    return status


def run_in_foreground(plan: Plan) -> tuple[Profile, int, str | None]:
    """Runs the command on opprof's own streams. Returns its profile and opprof's exit status."""
    session = Session(plan, ForegroundProgram)
    try:
        return_code = session.program.wait()
        session.finish(exit_status(return_code))
        status = session.conclude(return_code)
    finally:
        session.program.close()
    return session.profile(), status, session.saved_path


def follow(
    pid: int, options: Options, output: str | None, duration_s: float | None = None
) -> tuple[Profile, int, str | None]:
    """The same for a process that is running already."""
    from opprof.session.attached import Attachment, AttachPlan

    attachment = Attachment(AttachPlan(pid, options, output, duration_s))
    attachment.record_until_done()
    return attachment.profile(), attachment.conclude(0), attachment.saved_path
