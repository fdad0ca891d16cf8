"""The command line."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import NoReturn

from opprof.errors import OpprofError
from opprof.version import VERSION

# Spelled out, so that `--help` need not import the model. A test keeps them in step.
GROUPINGS = ("op", "thread", "process", "range")
SORT_COLUMNS = (
    *("name", "calls", "total", "self", "min", "max", "ave", "p50", "p99"),
    *("ratio", "infershape", "compute"),
)

_LAUNCHING = ("top", "record")
_LARGEST_AMOUNT = 1e9


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise OpprofError(f"{message}. See `{self.prog} --help`.")


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    """What follows `--` is the program's command, whatever it looks like."""
    own = list(argv)
    command = None
    if "--" in own and own[0] in _LAUNCHING:
        own, command = own[: own.index("--")], own[own.index("--") + 1 :]
    arguments, unknown = _parser().parse_known_args(own)
    arguments.command = command
    if unknown:
        forgot_dashes = arguments.subcommand in _LAUNCHING and command is None
        remedy = "To run a command, put -- before it" if forgot_dashes else "Check the spelling"
        raise OpprofError(
            f"unrecognized arguments: {' '.join(unknown)}. {remedy}, "
            f"or see `opprof {arguments.subcommand} --help`."
        )
    return arguments


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="opprof",
        description="top for deep-learning operators.",
        epilog="Try `opprof demo`, then `opprof top -- python your_script.py`.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"opprof {VERSION}")
    subcommands = parser.add_subparsers(dest="subcommand", required=True, metavar="COMMAND")

    def add(name: str, summary: str, usage: str | None = None) -> argparse.ArgumentParser:
        return subcommands.add_parser(
            name, help=summary, description=summary, usage=usage, allow_abbrev=False
        )

    top = add(
        "top",
        "watch a program's ops live, or browse snapshots",
        "opprof top [options] -- COMMAND...\n       opprof top FILE...",
    )
    top.add_argument("files", nargs="*", metavar="FILE", help="snapshots to open")
    top.add_argument("--baseline", metavar="FILE", help="show each op's change from this snapshot")
    _add_recording_options(top, output_is_required=False)

    record = add(
        "record",
        "run a program and save a snapshot of its ops",
        "opprof record [options] -o FILE -- COMMAND...",
    )
    _add_recording_options(record, output_is_required=True)
    record.add_argument(
        "--duration",
        type=_seconds,
        metavar="SECONDS",
        help="stop recording this long after the first counted op; the program runs on",
    )

    _add_report_options(add("report", "print the op table of snapshots"))
    _add_diff_options(add("diff", "compare two snapshots, telling changes from noise"))
    _add_demo_options(add("demo", "watch a small built-in model, which needs no framework"))
    return parser


def _add_recording_options(parser: argparse.ArgumentParser, *, output_is_required: bool) -> None:
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        required=output_is_required,
        help="write a snapshot here, every few seconds and at the end",
    )
    parser.add_argument(
        "--nested", action="store_true", help="give ops inside other ops rows of their own"
    )
    parser.add_argument(
        "--warmup",
        type=_seconds,
        default=0.0,
        metavar="SECONDS",
        help="leave out this much time, counted from each process's first op",
    )


def _add_report_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="snapshots; several are merged")
    parser.add_argument("--format", choices=("table", "classic", "json", "csv"))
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
        "--by", choices=GROUPINGS, default="op", help="one row for each op and each of these"
    )
    parser.add_argument(
        "--sort",
        choices=SORT_COLUMNS,
        type=_column,
        default="ratio",
        metavar="COLUMN",
        help=f"{', '.join(SORT_COLUMNS)} (default: ratio)",
    )
    parser.add_argument("--limit", type=_count, metavar="N", help="print the first N rows only")


def _add_diff_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("before", metavar="BEFORE")
    parser.add_argument("after", metavar="AFTER")
    parser.add_argument("--format", choices=("table", "json"), default="table")
    parser.add_argument(
        "--fail-above",
        type=_percent,
        metavar="PERCENT",
        help="exit with 1 if an op, or everything, is slower by more than this",
    )
    parser.add_argument(
        "--ignore-drift", action="store_true", help="do not fail because all ops are slower alike"
    )


def _add_demo_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cache-shapes", action="store_true", help="let cos_sim infer its shapes only once"
    )
    parser.add_argument(
        "--repeat",
        type=_count,
        metavar="N",
        help="run the model N times (default: 100000; 1000 with -o or without a terminal)",
    )
    parser.add_argument("-o", "--output", metavar="FILE", help="write a snapshot here")


def _column(text: str) -> str:
    """Also takes a column's title, or its key in the JSON."""
    key = text.lower().removesuffix("_ns")
    return {"op": "name", "infer": "infershape"}.get(key, key)


def _seconds(text: str) -> float:
    return _amount(text, "a number of seconds, such as 2.5")


def _percent(text: str) -> float:
    return _amount(text.removesuffix("%"), "a percentage, such as 10")


def _amount(text: str, expected: str) -> float:
    try:
        if 0 <= (amount := float(text)) <= _LARGEST_AMOUNT:
            return amount
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not {expected}")


def _count(text: str) -> int:
    if not text.isdecimal() or len(text) > 18 or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)
