"""`opprof top`."""

from __future__ import annotations

import argparse
import os
import shlex
import shutil

from opprof.cli.console import show
from opprof.cli.record import run_in_foreground
from opprof.cli.report import open_files
from opprof.cli.session import Plan
from opprof.errors import OpprofError
from opprof.formats.table import as_table
from opprof.target.command import AgentOptions


def run(arguments: argparse.Namespace) -> int:
    if arguments.command and arguments.files:
        raise OpprofError("give either snapshots to open or a command after --, not both.")
    if arguments.command:
        options = AgentOptions(arguments.nested, arguments.warmup)
        return watch(Plan(arguments.command, options, arguments.output))
    if not arguments.files:
        raise OpprofError(
            "no command to run. Put it after --, as in `opprof top -- python infer.py`; "
            "or give a snapshot to open; or try `opprof demo`."
        )
    return _browse(arguments)


def has_screen() -> bool:
    """Whether stdout is a terminal that can be drawn on, and is ours to take."""
    try:
        return os.environ.get("TERM") != "dumb" and os.tcgetpgrp(1) == os.getpgrp()
    except OSError:
        return False


def watch(plan: Plan) -> int:
    if has_screen():
        from opprof.cli.screen import watch_on_screen

        return watch_on_screen(plan)
    profile, status = run_in_foreground(plan)
    show(as_table(profile, profile.rows(), "op"))
    return status


def _browse(arguments: argparse.Namespace) -> int:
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
    if arguments.output is not None:
        profile.save(arguments.output)
    if has_screen():
        from opprof.cli.screen import browse_on_screen

        browse_on_screen(profile)
    else:
        show(as_table(profile, profile.rows(), "op"))
    return 0
