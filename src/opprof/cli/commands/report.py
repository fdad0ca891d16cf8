"""`opprof report`."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from functools import partial
from typing import Literal

from opprof.analysis.gpu.summary import KernelStats
from opprof.analysis.op_table import Grouping
from opprof.analysis.profile import Profile
from opprof.cli.inputs import open_files
from opprof.console import say, show
from opprof.errors import OpprofError
from opprof.formats.report.classic import as_classic
from opprof.formats.report.columns import COLUMNS, sort_rows
from opprof.formats.report.kernels import sort_kernels
from opprof.formats.report.records import as_csv, as_json, kernel_records, op_records
from opprof.formats.report.table import as_kernel_table, as_table
from opprof.model.details import OPTION_FOR
from opprof.model.totals import PHASES


def run(arguments: argparse.Namespace) -> int:
    phases = [phase for phase in PHASES if phase in arguments.phases]
    format_name = arguments.format or ("classic" if phases else "table")
    if format_name == "classic" and arguments.by not in ("op", "thread"):
        raise OpprofError(
            f"the classic table is by thread. For --by {arguments.by}, use another format."
        )
    by: Grouping | Literal["kernel"] = "thread" if format_name == "classic" else arguments.by
    profile = open_files(arguments.files, nested=arguments.nested)
    column = COLUMNS[arguments.sort]
    if by == "kernel":
        kernels = sort_kernels(_kernels(profile), column)[: arguments.limit]
        records, table = (
            partial(kernel_records, kernels),
            partial(as_kernel_table, profile, kernels, arguments.limit),
        )
    else:
        _require_recorded(profile, by)
        rows = sort_rows(profile.rows(by), column)[: arguments.limit]
        records, table = (
            partial(op_records, profile, rows, by),
            partial(as_table, profile, rows, by, arguments.limit),
        )
    if format_name in ("table", "json"):
        show(table() if format_name == "table" else as_json(profile, records()))
        return 0
    if format_name == "csv":
        show(as_csv(records()))
    else:
        show(as_classic(profile, rows, phases, by_ratio=arguments.sort == "ratio"))
    for warning in profile.warnings:  # these two formats have no place for them
        say(warning)
    return 0


def _require_recorded(profile: Profile, by: Grouping) -> None:
    for kind, option in OPTION_FOR.items():
        if by == kind and not any(kind in each.details.kinds for each in profile.processes):
            raise OpprofError(
                f"--by {kind} needs {kind}s, and none were recorded. Record again with --{option}."
            )


def _kernels(profile: Profile) -> Sequence[KernelStats]:
    if profile.gpu is None:
        raise OpprofError(
            "--by kernel needs GPU work, and none was recorded. Open a torch.profiler trace "
            "that was made with ProfilerActivity.CUDA."
        )
    return profile.kernels
