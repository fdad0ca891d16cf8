"""The command line."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

from opprof.cli import values
from opprof.cli.file_options import add_diff_options, add_export_options, add_report_options
from opprof.errors import OpprofError
from opprof.instrument.options import FLAGS, Options
from opprof.version import VERSION

_RECORDING = ("top", "record")
_LAUNCHING = (*_RECORDING, "try")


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
    if arguments.subcommand in _RECORDING:
        given = {name: value for name, value in vars(arguments).items() if name in FLAGS}
        arguments.options = Options(**given)
    if unknown:
        from opprof.model.masking import masked  # its patterns would slow `--help` down

        forgot_dashes = arguments.subcommand in _LAUNCHING and command is None
        remedy = "To run a command, put -- before it" if forgot_dashes else "Check the spelling"
        raise OpprofError(
            f"unrecognized arguments: {' '.join(masked(unknown))}. {remedy}, "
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
        "watch a program's ops live, or browse snapshots and traces",
        "opprof top [options] -- COMMAND...\n       opprof top [options] [--pid PID]\n"
        "       opprof top [--replay] FILE...\n       opprof top --follow FILE_OR_FOLDER...",
    )
    top.add_argument("files", nargs="*", metavar="FILE", help="snapshots or traces to open")
    in_time = top.add_mutually_exclusive_group()
    in_time.add_argument(
        "--replay", action="store_true", help="play the files as if they were live"
    )
    in_time.add_argument(
        "--follow",
        action="store_true",
        help="watch a job on many nodes live, from the snapshots that their recorders rewrite",
    )
    top.add_argument("--baseline", metavar="FILE", help="show each op's change from this snapshot")
    _add_recording_options(top)

    record = add(
        "record",
        "run a program, or attach to one, and save a snapshot of its ops",
        "opprof record [options] -o FILE -- COMMAND...\n"
        "       opprof record [options] -o FILE --pid PID",
    )
    _add_recording_options(record)
    record.add_argument(
        "--metrics",
        type=values.address,
        metavar="[HOST:]PORT",
        help="serve Prometheus metrics, on loopback unless HOST is given; -o is then optional",
    )
    record.add_argument(
        "--duration",
        type=values.seconds,
        metavar="SECONDS",
        help="stop this long after the first counted op, or after attaching; the program runs on",
    )

    add_report_options(add("report", "print the op table of snapshots"))
    add_diff_options(add("diff", "compare two snapshots, telling changes from noise"))
    _add_try_options(
        add(
            "try",
            "time a program under other settings, such as thread counts, and name the best",
            "opprof try [options] -- COMMAND...",
        )
    )
    add_export_options(add("export", "merge files, or convert them for another viewer"))
    _add_demo_options(add("demo", "watch a small built-in model, which needs no framework"))
    add("doctor", "check what works here, and say how to fix what does not").add_argument(
        "--pid", type=values.pid, help="check this running process, by attaching for a moment"
    )
    return parser


def _add_recording_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--pid", type=values.pid, help="attach to this running process and the Pythons under it"
    )
    parser.add_argument(
        "-o",
        "--output",
        type=values.path_on_this_host,
        metavar="FILE",
        help="write a snapshot here, every 3 to 30 s and at the end; {host} is the host's name",
    )
    on_the_gpu = parser.add_mutually_exclusive_group()
    for name, flag in FLAGS.items():
        reading: dict[str, Any] = {"action": "store_const", "const": not getattr(Options, name)}
        if flag.metavar:
            reading = {"metavar": flag.metavar, "type": values.BY_METAVAR[flag.metavar]}
        (on_the_gpu if name in ("gpu", "gpu_counters") else parser).add_argument(
            flag.text, dest=name, help=flag.summary, default=argparse.SUPPRESS, **reading
        )


def _add_try_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--env",
        action="append",
        type=values.variable,
        metavar="NAME=A,B,...",
        help="try these values of a variable; several are combined (default: what the advice says)",
    )
    parser.add_argument(
        "--runs",
        type=values.count,
        default=5,
        metavar="N",
        help="runs of each setting (default: 5)",
    )
    parser.add_argument(
        "--duration",
        type=values.seconds,
        metavar="SECONDS",
        help="end each run this long after its first op",
    )
    parser.add_argument("--format", choices=("table", "json"), default="table")


def _add_demo_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cache-shapes", action="store_true", help="let cos_sim infer its shapes only once"
    )
    parser.add_argument(
        "--repeat",
        type=values.count,
        metavar="N",
        help="run the model N times (default: 100000; 1000 with -o or without a terminal)",
    )
    parser.add_argument(
        "-o", "--output", type=values.output_path, metavar="FILE", help="write a snapshot here"
    )
