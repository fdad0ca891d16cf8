"""`opprof export`."""

from __future__ import annotations

import argparse

from opprof.cli.console import say
from opprof.cli.inputs import open_files
from opprof.formats.export import chrome, perfetto, pprof
from opprof.formats.output_file import OutputFile
from opprof.formats.snapshot import file

_KINDS = {
    "snapshot": file.KIND,
    "perfetto": perfetto.KIND,
    "chrome": chrome.KIND,
    "pprof": pprof.KIND,
}
_WRITERS = {"perfetto": perfetto.as_perfetto, "chrome": chrome.as_chrome, "pprof": pprof.as_pprof}


def run(arguments: argparse.Namespace) -> int:
    # The output is checked before a large trace is read in vain.
    output = OutputFile(arguments.output, _KINDS[arguments.format])
    profile = open_files(arguments.files, nested=arguments.nested)
    if arguments.format == "snapshot":
        file.write(profile, output)
    else:
        output.write(_WRITERS[arguments.format](profile), profile.sources)
    say(*profile.warnings)
    lacks_events = any(each.lost_events or each.timeline.missing for each in profile.processes)
    if arguments.format in ("perfetto", "chrome") and lacks_events:
        say(
            "the timeline lacks some calls, which were lost or too old to keep. "
            "The report and --format pprof count them all."
        )
    return 0
