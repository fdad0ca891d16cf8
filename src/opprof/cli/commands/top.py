"""`opprof top`."""

from __future__ import annotations

import argparse
import contextlib
import threading
from collections.abc import Sequence

from opprof.analysis.diff.compare import require_comparable
from opprof.analysis.profile import Profile
from opprof.cli.commands.browse import browse, print_tables
from opprof.cli.commands.choose import choose_process
from opprof.cli.commands.follow import follow
from opprof.cli.console import FAILURE, has_screen, say
from opprof.cli.inputs import open_for_comparison
from opprof.cli.recording import Plan, record_command, record_process, sinks_for
from opprof.errors import OpprofError
from opprof.formats.output_file import require_unshared
from opprof.session.attached import AttachedSession


def run(arguments: argparse.Namespace) -> int:
    if sum(map(bool, (arguments.command, arguments.files, arguments.pid))) > 1:
        raise OpprofError("give either files to open, --pid or a command after --, not both.")
    if arguments.replay and not arguments.files:
        raise OpprofError("--replay plays a snapshot or a trace. Name the file.")
    if arguments.follow and not arguments.files:
        raise OpprofError(
            "--follow watches the snapshots that `opprof record` rewrites. Name their folder."
        )
    if arguments.command == []:
        raise OpprofError("no command to run. Put it after --, as in `opprof top -- python x.py`.")
    if arguments.output is not None:
        require_unshared(arguments.output, (1, 2))
    options = arguments.options
    baseline = None
    if arguments.baseline is not None:
        baseline = open_for_comparison(arguments.baseline, nested=options.nested)
    if arguments.follow:
        return follow(arguments, baseline)
    if arguments.files:
        return browse(arguments, baseline)
    if baseline is not None:
        require_comparable(baseline.nested, options.nested)
    if arguments.command:
        plan = Plan(options, sinks_for(arguments.output, arguments.command))
        return watch_command(arguments.command, plan, baseline)
    if (pid := arguments.pid or choose_process()) is None:
        return 0
    return _watch_process(pid, Plan(options, sinks_for(arguments.output, pid)), baseline)


def watch_command(command: Sequence[str], plan: Plan, baseline: Profile | None = None) -> int:
    if has_screen():
        from opprof.cli import screen

        return screen.watch_command(command, plan, baseline)
    profile, status = record_command(command, plan)
    print_tables(profile, baseline)
    return status


def _watch_process(pid: int, plan: Plan, baseline: Profile | None) -> int:
    if not has_screen():
        profile, status = record_process(pid, plan)
        print_tables(profile, baseline)
        return status
    # Loading Textual takes about as long as the process takes to answer, so the two overlap.
    loading = threading.Thread(target=_load_screen)
    session = AttachedSession(pid, plan.options, sinks=plan.sinks, on_slow_answer=say)
    session.start(meanwhile=loading.start)
    with contextlib.closing(session):
        loading.join()
        from opprof.cli.screen import watch_feed

        if baseline is not None:
            require_comparable(baseline.nested, session.latest.totals.nested)
        status = watch_feed(session, baseline)
    if status == FAILURE:
        say("the screen has failed. The process runs on, with opprof detached.")
    return plan.exit_status(status)


def _load_screen() -> None:
    import opprof.cli.screen  # noqa: F401
