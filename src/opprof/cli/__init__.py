"""The `opprof` command. Each subcommand is a module with a `run`, imported only when needed."""

from __future__ import annotations

import importlib
import os
import signal
import sys
from collections.abc import Sequence

from opprof.cli.arguments import parse_arguments
from opprof.cli.console import FAILURE, say
from opprof.errors import OpprofError


def main(argv: Sequence[str] | None = None) -> int:
    try:
        arguments = parse_arguments(sys.argv[1:] if argv is None else argv)
        status: int = importlib.import_module(f"opprof.cli.{arguments.subcommand}").run(arguments)
    except OpprofError as error:
        say(str(error))
        return FAILURE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # As after `| head`. Python would otherwise fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    return status
