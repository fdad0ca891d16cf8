"""`opprof top` alone: the Python processes to choose from."""

from __future__ import annotations

from opprof.cli.console import has_screen, show
from opprof.errors import OpprofError
from opprof.formats import text
from opprof.formats.report.table import aligned
from opprof.model.masking import masked
from opprof.target.attach.process_tree import candidates

_TITLES = ("PID", "User", "Running", "Frameworks", "Command")


def choose_process() -> int | None:
    """Returns the chosen pid. None if the user left, or the list was printed instead."""
    rows = _rows()
    if not rows:
        raise OpprofError(
            "you have no Python process to attach to. Give a command, as in "
            "`opprof top -- python infer.py`, or a file to open; or try `opprof demo`."
        )
    if has_screen():
        from opprof.cli.screen import run_screen
        from opprof.tui.process_picker import Picker

        return run_screen(Picker(_TITLES, _rows))
    lines = aligned([_TITLES, *rows.values()], text_columns=(1, 3, 4))
    show("\n".join(lines) + "\n\nAttach to one with `opprof top --pid PID`.\n")
    return None


def _rows() -> dict[int, tuple[str, ...]]:
    return {
        each.pid: (
            str(each.pid),
            text.printable(each.user),
            text.clock(round(each.age_s * 1e9)),
            ", ".join(each.frameworks) or text.MISSING,
            text.command_line(masked(each.command)),
        )
        for each in candidates()
    }
