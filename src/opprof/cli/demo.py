"""`opprof demo`."""

from __future__ import annotations

import argparse
import sys

from opprof.cli.session import Plan
from opprof.cli.top import has_screen, watch
from opprof.target.command import AgentOptions

_DEFAULT_REPEAT = 1000


def run(arguments: argparse.Namespace) -> int:
    command = [sys.executable, "-m", "opprof.demo"]
    if arguments.cache_shapes:
        command.append("--cache-shapes")
    if arguments.repeat or arguments.output or not has_screen():
        command += ["--repeat", str(arguments.repeat or _DEFAULT_REPEAT)]
    return watch(Plan(command, AgentOptions(), arguments.output))
