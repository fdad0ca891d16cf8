"""`opprof export`."""

from __future__ import annotations

import argparse
import contextlib
import os

from opprof.cli.console import say
from opprof.cli.report import open_files
from opprof.errors import OpprofError
from opprof.formats import output_file, snapshot_file
from opprof.formats.export.chrome import as_chrome
from opprof.formats.export.perfetto import as_perfetto
from opprof.formats.export.pprof import as_pprof
from opprof.model.profile import Profile

_WRITERS = {"perfetto": as_perfetto, "chrome": as_chrome, "pprof": as_pprof}


def run(arguments: argparse.Namespace) -> int:
    output_file.check_writable(arguments.output)  # before a large trace is read in vain
    _refuse_to_lose_an_input(arguments)
    profile = open_files(arguments.files, nested=arguments.nested)
    if arguments.format == "snapshot":
        profile.save(arguments.output)
    else:
        output_file.write(arguments.output, _WRITERS[arguments.format](profile))
    for warning in profile.warnings:
        say(warning)
    if arguments.format in ("perfetto", "chrome") and _lacks_events(profile):
        say(
            "the timeline lacks some calls, which were lost or too old to keep. "
            "The report and --format pprof count them all."
        )
    return 0


def _refuse_to_lose_an_input(arguments: argparse.Namespace) -> None:
    """Only merging into one of the snapshots keeps all that it had."""
    for path in arguments.files:
        with contextlib.suppress(OSError):
            if os.path.samefile(path, arguments.output) and not (
                arguments.format == "snapshot" and _is_snapshot(path)
            ):
                raise OpprofError(
                    f"the export would replace its own input, {path}. Choose another -o."
                )


def _is_snapshot(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(len(snapshot_file.OPENING)) == snapshot_file.OPENING


def _lacks_events(profile: Profile) -> bool:
    return any(process.lost_events or process.timeline.missing for process in profile.processes)
