"""`opprof top`."""

from __future__ import annotations

import argparse
import os
import shlex
import shutil

from opprof.cli.console import show
from opprof.cli.diff import open_for_comparison
from opprof.cli.record import run_in_foreground
from opprof.cli.report import open_files
from opprof.cli.session import Plan
from opprof.errors import OpprofError
from opprof.formats.diff import diff_as_table
from opprof.formats.table import as_table
from opprof.model.diff import compare, require_comparable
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
    return _browse(arguments, baseline)


def has_screen() -> bool:
    """Whether stdout is a terminal that can be drawn on, and is ours to take."""
    try:
        return os.environ.get("TERM") != "dumb" and os.tcgetpgrp(1) == os.getpgrp()
    except OSError:
        return False


def watch(plan: Plan, baseline: Profile | None = None) -> int:
    if has_screen():
        from opprof.cli.screen import watch_on_screen

        return watch_on_screen(plan, baseline)
    profile, status = run_in_foreground(plan)
    _print_tables(profile, baseline)
    return status


def _browse(arguments: argparse.Namespace, baseline: Profile | None) -> int:
    first = arguments.files[0]
    if not os.path.isfile(first) and shutil.which(first):
        raise OpprofError(
            f"{first} is a command, not a snapshot. "
            f"Put -- before it: `opprof top -- {shlex.join(arguments.files)}`."
        )
    if arguments.warmup:
        raise OpprofError("--warmup applies while recording, so it cannot be used with a file.")
    profile = open_files(arguments.files)
    if arguments.nested and not profile.nested:
        raise OpprofError(f"{first} has outermost ops only. Record it again with --nested.")
    if baseline is not None:
        require_comparable(baseline.nested, profile.nested)
    if arguments.output is not None:
        profile.save(arguments.output)
    if has_screen():
        from opprof.cli.screen import browse_on_screen

        browse_on_screen(profile, baseline)
    else:
        _print_tables(profile, baseline)
    return 0


def _print_tables(profile: Profile, baseline: Profile | None) -> None:
    show(as_table(profile, profile.rows(), "op"))
    if baseline is not None and profile.ops:
        show("\n" + diff_as_table(compare(baseline, profile)))
