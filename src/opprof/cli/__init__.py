"""The `opprof` command. Each subcommand is a module with a `run`, imported only when needed."""

from __future__ import annotations

import argparse
import contextlib
import os
import signal
import sys
from collections.abc import Callable, Sequence

from opprof.cli.console import FAILURE, say
from opprof.cli.parser import parse_arguments
from opprof.errors import OpprofError


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a subcommand, which returns the exit status, or -N to end opprof by signal N."""
    try:
        arguments = parse_arguments(sys.argv[1:] if argv is None else argv)
        status = _load(arguments.subcommand)(arguments)
    except OpprofError as error:
        say(str(error))
        return FAILURE
    except KeyboardInterrupt:
        status = -signal.SIGINT
    except BrokenPipeError:
        # As after `| head`. Python would otherwise fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    return status if status >= 0 else _end_by_signal(-status)


def _load(subcommand: str) -> Callable[[argparse.Namespace], int]:
    """Imports a subcommand with signals blocked, so that NumPy's threads inherit that mask."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        from opprof import log

        log.start()
        match subcommand:
            case "top":
                from opprof.cli.commands.top import run
            case "record":
                from opprof.cli.commands.record import run
            case "report":
                from opprof.cli.commands.report import run
            case "diff":
                from opprof.cli.commands.diff import run
            case "try":
                from opprof.cli.commands.try_settings import run
            case "export":
                from opprof.cli.commands.export import run
            case "demo":
                from opprof.cli.commands.demo import run
            case "doctor":
                from opprof.cli.commands.doctor import run
        return run
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _end_by_signal(number: int) -> int:
    """Dies of a signal, because only then does a shell leave its loop at Ctrl-C."""
    from opprof.target.launch.signals import end_by

    if sys.stdout is not None:
        with contextlib.suppress(OSError, ValueError):
            sys.stdout.flush()
    end_by(number)
    return 128 + number
