"""The options of the commands that only read files."""

from __future__ import annotations

import argparse

from opprof.analysis.metrics import COLUMNS
from opprof.cli import values

# Spelled out, so that `--help` need not import the model. A test keeps them in step.
GROUPINGS = ("op", "thread", "process", "range", "line", "layer", "shape")
_SYNONYMS = {"site": "line", "module": "layer"}  # their keys in JSON
REPORT_FORMATS = ("table", "classic", "json", "csv", "html")
_FORMAT_HELP = "html is one page that works offline; redirect it to a file"


def add_report_options(parser: argparse.ArgumentParser) -> None:
    _add_files(parser)
    parser.add_argument("--format", choices=REPORT_FORMATS, help=_FORMAT_HELP)
    for phase in ("infershape", "compute"):
        parser.add_argument(
            *(f"--profile_{phase}", f"--profile-{phase}"),
            dest="phases",
            action="append_const",
            const=phase,
            default=[],
            help=f"add each op's {phase} to the classic table, which becomes the default format",
        )
    parser.add_argument(
        "--by",
        choices=(*GROUPINGS, "kernel"),
        type=lambda word: _SYNONYMS.get(word, word),
        default="op",
        help="one row for each op and each of these; site and module also mean line and layer",
    )
    parser.add_argument(
        "--sort",
        choices=COLUMNS,
        type=_column,
        default="ratio",
        metavar="COLUMN",
        help=f"{', '.join(COLUMNS)} (default: ratio)",
    )
    parser.add_argument(
        "--limit", type=values.count, metavar="N", help="print the first N rows only"
    )
    parser.add_argument(
        "--warmup",
        type=values.seconds,
        default=0,
        metavar="SECONDS",
        help="leave out this much time, counted from each process's first op",
    )


def add_diff_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("before", metavar="BEFORE")
    parser.add_argument("after", metavar="AFTER")
    _add_nested(parser)
    parser.add_argument(
        "--format", choices=("table", "json", "html"), default="table", help=_FORMAT_HELP
    )
    parser.add_argument("--op", metavar="NAME", help="show this op in full, and judge it alone")
    parser.add_argument(
        "--limit", type=values.count, metavar="N", help="print N ops (default: what fits a screen)"
    )
    parser.add_argument(
        "--fail-above",
        type=values.percent,
        metavar="PERCENT",
        help="exit with 1 if the total, or the op of --op, is slower by more than this",
    )
    parser.add_argument(
        "--ignore-drift", action="store_true", help="judge without the shift that all ops share"
    )


def add_export_options(parser: argparse.ArgumentParser) -> None:
    _add_files(parser)
    parser.add_argument(
        "--format", choices=("snapshot", "perfetto", "chrome", "pprof"), required=True
    )
    parser.add_argument("-o", "--output", type=values.output_path, metavar="FILE", required=True)


def _add_files(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="snapshots, traces (torch, Paddle, ONNX Runtime) or folders; several are merged",
    )
    _add_nested(parser)


def _add_nested(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--nested",
        action="store_true",
        help="give a trace's ops inside other ops rows of their own",
    )


def _column(text: str) -> str:
    """Also takes a column's title, or its key in the JSON."""
    name = text.lower()
    for key, metric in COLUMNS.items():
        if name in (metric.title.lower(), metric.field):
            return key
    return name.removesuffix("_ns")
