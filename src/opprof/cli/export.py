"""`opprof export`."""

from __future__ import annotations

import argparse

from opprof.cli.report import open_files


def run(arguments: argparse.Namespace) -> int:
    open_files(arguments.files, nested=arguments.nested).save(arguments.output)
    return 0
