"""`opprof demo`."""

from __future__ import annotations

import argparse
import os
import sys

from opprof.cli.commands.top import watch_command
from opprof.cli.console import has_screen
from opprof.cli.recording import Plan, sinks_for
from opprof.formats.output_file import require_unshared
from opprof.instrument.options import Options

_REPEAT = 1000
_REPEAT_ON_SCREEN = 100_000  # not endless, because a program outlives a screen that is killed


def run(arguments: argparse.Namespace) -> int:
    if arguments.output is not None:
        require_unshared(arguments.output, (1, 2))
    is_watched = has_screen() and not arguments.output
    repeat = arguments.repeat or (_REPEAT_ON_SCREEN if is_watched else _REPEAT)
    command = [sys.executable, "-m", "opprof.demo", "--repeat", str(repeat)]
    if arguments.cache_shapes:
        command.append("--cache-shapes")
    os.environ["PYTHONSAFEPATH"] = "1"  # or a random.py in the working folder would be imported
    return watch_command(command, Plan(Options(), sinks_for(arguments.output, command)))
