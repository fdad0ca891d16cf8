"""The `opprof` command. Each subcommand is a module with a `run`, imported only when needed."""

from __future__ import annotations

import contextlib
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from types import ModuleType

from opprof.cli.parser import parse_arguments
from opprof.console import FAILURE, say
from opprof.errors import OpprofError


def main(argv: Sequence[str] | None = None) -> int:
    """A subcommand returns opprof's exit status, or -N to have it end by signal N."""
    try:
        arguments = parse_arguments(sys.argv[1:] if argv is None else argv)
        status: int = _load(arguments.subcommand).run(arguments)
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


def _load(subcommand: str) -> ModuleType:
    """NumPy starts threads as it loads. They keep this mask, and leave signals to the main one."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        return importlib.import_module(f"opprof.cli.commands.{subcommand}")
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _end_by_signal(number: int) -> int:
    """A shell leaves its loop at Ctrl-C only if the command has died of the signal."""
    from opprof.target.launch.signals import end_by

    if sys.stdout is not None:
        with contextlib.suppress(OSError, ValueError):
            sys.stdout.flush()
    end_by(number)
    return 128 + number
