"""`opprof top FILE...`."""

from __future__ import annotations

import argparse
import os
import shlex
import shutil

from opprof.analysis.diff.compare import compare, require_comparable
from opprof.analysis.profile import Profile
from opprof.cli.console import has_screen, show, terminal_width
from opprof.cli.inputs import open_files
from opprof.errors import OpprofError
from opprof.formats.output_file import OutputFile
from opprof.formats.report.diff.table import diff_as_table
from opprof.formats.report.fitting import Terminal
from opprof.formats.report.table import as_table
from opprof.formats.snapshot import file
from opprof.instrument.options import FLAGS
from opprof.model.masking import masked
from opprof.session.feed import SavedFeed
from opprof.session.replay import Playback

_ACCEPTED_WITH_FILES = ("nested", "gpu")


def browse(arguments: argparse.Namespace, baseline: Profile | None) -> int:
    first = arguments.files[0]
    program = next((word for word in arguments.files if "=" not in word), first)
    if not os.path.isfile(first) and shutil.which(program):
        command = arguments.files if program == first else ["env", *arguments.files]
        raise OpprofError(
            f"{program} is a command, not a snapshot. "
            f"Put -- before it: `opprof top -- {shlex.join(masked(command))}`."
        )
    refuse_recording_options(arguments)
    # The output is checked before a large trace is read in vain.
    output = None if arguments.output is None else OutputFile(arguments.output, file.KIND)
    profile = open_files(arguments.files, nested=arguments.options.nested)
    if arguments.replay and not any(process.event_count for process in profile.processes):
        raise OpprofError(f"{first} has no single events to replay. Open it without --replay.")
    if baseline is not None:
        require_comparable(baseline.nested, profile.nested)
    if output is not None:
        file.write(profile, output)
    if has_screen():
        from opprof.cli.screen import watch_feed

        return watch_feed(Playback(profile) if arguments.replay else SavedFeed(profile), baseline)
    print_tables(profile, baseline)
    return 0


def refuse_recording_options(arguments: argparse.Namespace) -> None:
    for name, flag in FLAGS.items():
        if name not in _ACCEPTED_WITH_FILES and name in arguments:
            raise OpprofError(
                f"{flag.text} applies while recording, so it cannot be used with a file."
            )


def print_tables(profile: Profile, baseline: Profile | None) -> None:
    width = terminal_width()
    show(as_table(profile, profile.rows(), "op", terminal=Terminal(width) if width else None))
    if baseline is not None and profile.ops:
        show("\n" + diff_as_table(compare(baseline, profile)))
