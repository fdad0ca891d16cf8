"""`opprof report`."""

from __future__ import annotations

import argparse

from opprof.analysis.metrics import COLUMNS
from opprof.analysis.op_table import grouping_named
from opprof.analysis.profile import Profile
from opprof.analysis.steady.warmup import without_warmup
from opprof.cli.console import say, show, terminal_width
from opprof.cli.inputs import open_files
from opprof.cli.pages import require_redirected
from opprof.errors import OpprofError
from opprof.formats.report.render import FORMATS, Report
from opprof.model.breakdowns import WORD_FOR
from opprof.model.totals import PHASES

_WHO_HAS = {
    "site": "Ops that Python calls have a line",
    "module": "The ops within a torch, Paddle or ONNX model have a layer",
    "shape": "The ops of torch and NumPy have shapes",
}


def run(arguments: argparse.Namespace) -> int:
    phases = [phase for phase in PHASES if phase in arguments.phases]
    format_name = arguments.format or ("classic" if phases else "table")
    if format_name == "classic" and arguments.by not in ("op", "thread"):
        raise OpprofError(
            f"the classic table is by thread. For --by {arguments.by}, use another format."
        )
    if format_name == "html":
        require_redirected("report")
    profile = open_files(arguments.files, nested=arguments.nested)
    by = "kernel" if arguments.by == "kernel" else grouping_named(arguments.by)
    profile = without_warmup(profile, arguments.warmup, needs_breakdowns=by in WORD_FOR)
    _require_recorded(profile, by)
    sort = COLUMNS[arguments.sort]
    report = Report(profile, by, sort, arguments.limit, phases, arguments.files, terminal_width())
    show(FORMATS[format_name].render(report))
    if not FORMATS[format_name].has_warnings:
        say(*profile.warnings)
    return 0


def _require_recorded(profile: Profile, by: str) -> None:
    for kind, word in WORD_FOR.items():
        if by == kind and not any(kind in each.breakdowns.kinds for each in profile.processes):
            raise OpprofError(
                f"--by {word} needs {word}s, and no op here has one. "
                f"{_WHO_HAS[kind]}, unless they come from a trace or from opprof 0.1."
            )
    if by == "kernel" and profile.gpu is None:
        raise OpprofError(
            "--by kernel needs GPU work, and none was recorded. Open a trace that was made "
            "with GPU profiling on, such as torch.profiler's ProfilerActivity.CUDA."
        )
