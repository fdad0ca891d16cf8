"""`opprof record`."""

from __future__ import annotations

import argparse
import os
import shlex
from dataclasses import replace

from opprof.cli.console import say
from opprof.cli.recording import Plan, record_command, record_process, sinks_for
from opprof.errors import OpprofError
from opprof.formats import text
from opprof.formats.output_file import require_unshared


def run(arguments: argparse.Namespace) -> int:
    if arguments.command and arguments.pid:
        raise OpprofError("give either --pid or a command after --, not both.")
    if not arguments.command and not arguments.pid:
        raise OpprofError(
            "no command to run. Put it after --, as in `opprof record -o FILE -- python infer.py`, "
            "or give --pid."
        )
    if arguments.output is not None:
        require_unshared(arguments.output, (2,) if arguments.pid else (1, 2))
    elif arguments.metrics is None:
        raise OpprofError("nothing would be kept. Give -o FILE, or --metrics PORT for Prometheus.")
    sinks = sinks_for(arguments.output, arguments.pid or arguments.command)
    plan = Plan(arguments.options, sinks, arguments.duration)
    if arguments.metrics is not None:
        from opprof.session.metrics.server import MetricsServer  # its library is slow to import

        server = MetricsServer(*arguments.metrics)
        plan = replace(plan, on_start=server.serve)
        say(f"serving metrics at {server.url}")
    if arguments.pid:
        profile, status = record_process(arguments.pid, plan)
    else:
        profile, status = record_command(arguments.command, plan)
    say(*profile.warnings)
    if profile.ops and os.isatty(2) and sinks and (path := sinks[0].saved_path):
        calls = text.plural(sum(op.calls for op in profile.ops.values()), "call")
        say(f"recorded {calls}. See them with `opprof top {shlex.quote(path)}`.")
    return status
