"""Keeps HTML off the terminal."""

from __future__ import annotations

import sys

from opprof.errors import OpprofError


def require_redirected(command: str) -> None:
    if sys.stdout is not None and sys.stdout.isatty():
        raise OpprofError(
            "--format html prints a web page, which a terminal cannot show. "
            f"Add `> {command}.html` to the command, and open that file in a browser."
        )
