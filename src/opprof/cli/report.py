"""`opprof report`."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from opprof.cli.console import say, show
from opprof.cli.progress import reading_progress
from opprof.errors import OpprofError
from opprof.formats import files
from opprof.formats.classic import as_classic
from opprof.formats.columns import COLUMNS, sort_rows
from opprof.formats.report import as_csv, as_json
from opprof.formats.table import as_table
from opprof.model.profile import Profile
from opprof.model.stats import Grouping
from opprof.model.totals import PHASES


def run(arguments: argparse.Namespace) -> int:
    phases = [phase for phase in PHASES if phase in arguments.phases]
    format_name = arguments.format or ("classic" if phases else "table")
    if format_name == "classic" and arguments.by not in ("op", "thread"):
        raise OpprofError(
            f"the classic table is by thread. For --by {arguments.by}, use another format."
        )
    by: Grouping = "thread" if format_name == "classic" else arguments.by
    profile = open_files(arguments.files, nested=arguments.nested)
    rows = sort_rows(profile.rows(by), COLUMNS[arguments.sort])[: arguments.limit]
    if format_name in ("table", "json"):
        show((as_json if format_name == "json" else as_table)(profile, rows, by))
        return 0
    if format_name == "csv":
        show(as_csv(rows, by))
    else:
        show(as_classic(profile, rows, phases, by_ratio=arguments.sort == "ratio"))
    for warning in profile.warnings:  # these two formats have no place for them
        say(warning)
    return 0


def open_files(paths: Sequence[str], *, nested: bool = False) -> Profile:
    with reading_progress() as progress:
        return files.load(paths, nested=nested, progress=progress)
