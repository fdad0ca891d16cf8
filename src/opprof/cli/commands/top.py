"""`opprof top`."""

from __future__ import annotations

import argparse

from opprof.analysis.diff.compare import require_comparable
from opprof.analysis.profile import Profile
from opprof.cli.commands.browse import browse, print_tables
from opprof.cli.commands.record import follow, run_in_foreground
from opprof.cli.inputs import open_for_comparison
from opprof.console import has_screen
from opprof.errors import OpprofError
from opprof.formats.output_file import require_unshared
from opprof.instrument.options import Options
from opprof.session.launched import Plan


def run(arguments: argparse.Namespace) -> int:
    if sum(map(bool, (arguments.command, arguments.files, arguments.pid))) > 1:
        raise OpprofError("give either files to open, --pid or a command after --, not both.")
    if arguments.replay and not arguments.files:
        raise OpprofError("--replay plays a snapshot or a trace. Name the file.")
    if arguments.command == []:
        raise OpprofError("no command to run. Put it after --, as in `opprof top -- python x.py`.")
    if arguments.output is not None:
        require_unshared(arguments.output, (1, 2))
    options = arguments.options
    baseline = None
    if arguments.baseline is not None:
        baseline = open_for_comparison(arguments.baseline, nested=options.nested)
    if arguments.files:
        return browse(arguments, baseline)
    if baseline is not None:
        require_comparable(baseline.nested, options.nested)
    if arguments.command:
        return watch(Plan(arguments.command, options, arguments.output), baseline)
    if (pid := arguments.pid) is None:
        from opprof.cli.commands.choose import choose_process

        if (pid := choose_process()) is None:
            return 0
    return _watch_running(pid, options, arguments.output, baseline)


def watch(plan: Plan, baseline: Profile | None = None) -> int:
    if has_screen():
        from opprof.cli.screen import watch_on_screen

        return watch_on_screen(plan, baseline)
    profile, status, _ = run_in_foreground(plan)
    print_tables(profile, baseline)
    return status


def _watch_running(pid: int, options: Options, output: str | None, baseline: Profile | None) -> int:
    if has_screen():
        from opprof.cli.attached_screen import watch_attached
        from opprof.session.attached import AttachPlan

        return watch_attached(AttachPlan(pid, options, output), baseline)
    profile, status, _ = follow(pid, options, output)
    print_tables(profile, baseline)
    return status
