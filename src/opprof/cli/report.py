"""`opprof report`."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from opprof.cli.console import say, show
from opprof.formats import snapshot_file
from opprof.formats.columns import sort_rows
from opprof.formats.report import as_csv, as_json
from opprof.formats.table import as_table
from opprof.model.profile import Profile, merge


def run(arguments: argparse.Namespace) -> int:
    profile = open_files(arguments.files)
    rows = sort_rows(profile.rows(arguments.by), arguments.sort)[: arguments.limit]
    if arguments.format == "csv":
        show(as_csv(rows, arguments.by))
        for warning in profile.warnings:  # CSV has no place for them
            say(warning)
    else:
        show((as_json if arguments.format == "json" else as_table)(profile, rows, arguments.by))
    return 0


def open_files(paths: Sequence[str]) -> Profile:
    return merge([snapshot_file.load(path) for path in paths])
