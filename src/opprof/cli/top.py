"""`opprof top`."""

from __future__ import annotations

import argparse

from opprof.cli.browse import browse, print_tables
from opprof.cli.console import has_screen
from opprof.cli.diff import open_for_comparison
from opprof.cli.record import run_in_foreground
from opprof.cli.session import Plan
from opprof.errors import OpprofError
from opprof.model.diff import require_comparable
from opprof.model.profile import Profile
from opprof.target.command import AgentOptions


def run(arguments: argparse.Namespace) -> int:
    if arguments.command and arguments.files:
        raise OpprofError("give either snapshots to open or a command after --, not both.")
    baseline = None if arguments.baseline is None else open_for_comparison(arguments.baseline)
    if arguments.command:
        if baseline is not None:
            require_comparable(baseline.nested, arguments.nested)
        options = AgentOptions(arguments.nested, arguments.warmup)
        return watch(Plan(arguments.command, options, arguments.output), baseline)
    if not arguments.files:
        raise OpprofError(
            "no command to run. Put it after --, as in `opprof top -- python infer.py`; "
            "or give a snapshot to open; or try `opprof demo`."
        )
    return browse(arguments, baseline)


def watch(plan: Plan, baseline: Profile | None = None) -> int:
    if has_screen():
        from opprof.cli.screen import watch_on_screen

        return watch_on_screen(plan, baseline)
    profile, status = run_in_foreground(plan)
    print_tables(profile, baseline)
    return status
