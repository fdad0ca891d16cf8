"""`opprof export`."""

from __future__ import annotations

import argparse

from opprof.cli.console import say
from opprof.cli.inputs import open_files, refuse_to_lose
from opprof.formats import output_file
from opprof.formats.export.chrome import as_chrome
from opprof.formats.export.perfetto import as_perfetto
from opprof.formats.export.pprof import as_pprof
from opprof.model.profile import Profile

_WRITERS = {"perfetto": as_perfetto, "chrome": as_chrome, "pprof": as_pprof}


def run(arguments: argparse.Namespace) -> int:
    output_file.check_writable(arguments.output)  # before a large trace is read in vain
    refuse_to_lose(
        arguments.files, arguments.output, writes_snapshot=arguments.format == "snapshot"
    )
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


def _lacks_events(profile: Profile) -> bool:
    return any(process.lost_events or process.timeline.missing for process in profile.processes)
