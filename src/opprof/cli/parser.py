"""The command line."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import NoReturn

from opprof.choices import DEFAULT_RATE_HZ, FRAMEWORKS
from opprof.cli import values
from opprof.cli.file_options import add_diff_options, add_export_options, add_report_options
from opprof.errors import OpprofError
from opprof.model.masking import masked
from opprof.version import VERSION

_LAUNCHING = ("top", "record")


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
        "       opprof top [--replay] FILE...",
    )
    top.add_argument("files", nargs="*", metavar="FILE", help="snapshots or traces to open")
    top.add_argument("--replay", action="store_true", help="play the files as if they were live")
    top.add_argument("--baseline", metavar="FILE", help="show each op's change from this snapshot")
    _add_recording_options(top, output_is_required=False)

    record = add(
        "record",
        "run a program, or attach to one, and save a snapshot of its ops",
        "opprof record [options] -o FILE -- COMMAND...\n"
        "       opprof record [options] -o FILE --pid PID",
    )
    _add_recording_options(record, output_is_required=True)
    record.add_argument(
        "--duration",
        type=values.seconds,
        metavar="SECONDS",
        help="stop this long after the first counted op, or after attaching; the program runs on",
    )

    add_report_options(add("report", "print the op table of snapshots"))
    add_diff_options(add("diff", "compare two snapshots, telling changes from noise"))
    add_export_options(add("export", "merge files, or convert them for another viewer"))
    _add_demo_options(add("demo", "watch a small built-in model, which needs no framework"))
    add("doctor", "check what works here, and say how to fix what does not").add_argument(
        "--pid", type=values.pid, help="check this running process, by attaching for a moment"
    )
    return parser


def _add_recording_options(parser: argparse.ArgumentParser, *, output_is_required: bool) -> None:
    parser.add_argument(
        "--pid", type=values.pid, help="attach to this running process and the Pythons under it"
    )
    parser.add_argument(
        "-o",
        "--output",
        type=values.path_on_this_host,
        metavar="FILE",
        required=output_is_required,
        help="write a snapshot here, every few seconds and at the end; {host} is the host's name",
    )
    parser.add_argument(
        "--nested", action="store_true", help="give ops inside other ops rows of their own"
    )
    on_the_gpu = parser.add_mutually_exclusive_group()
    on_the_gpu.add_argument(
        "--no-gpu", dest="gpu", action="store_false", help="leave CUPTI off, and record no GPU work"
    )
    on_the_gpu.add_argument(
        "--gpu-counters",
        action="store_true",
        help="sample the GPU's counters every 10 ms; this locks its clocks, for all its users",
    )
    parser.add_argument(
        "--warmup",
        type=values.seconds,
        default=0.0,
        metavar="SECONDS",
        help="leave out this much time, counted from each process's first op",
    )
    for flag, summary in (
        ("--sites", "keep totals for each line of your code, and each layer of the model"),
        ("--shapes", "keep totals for each op's input shapes and dtypes (torch)"),
        ("--memory", "count the tensor memory that each op allocates and frees (torch, Paddle)"),
        ("--stacks", "sample Python stacks with py-spy; implies --sites"),
    ):
        parser.add_argument(flag, action="store_true", help=summary)
    parser.add_argument(
        "--rate",
        type=values.rate,
        metavar="HZ",
        help=f"stack samples a second; implies --stacks (default: {DEFAULT_RATE_HZ})",
    )
    parser.add_argument(
        "--frameworks",
        type=values.frameworks,
        default=FRAMEWORKS,
        metavar="LIST",
        help=f"record only these, of {','.join(FRAMEWORKS)}; or none, for marks alone",
    )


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
