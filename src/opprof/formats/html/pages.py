"""A report or a diff as one HTML file, which needs no other file and no network."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence
from pathlib import PurePath

from opprof.analysis.diff.compare import Diff
from opprof.analysis.diff.gate import nothing_in_common
from opprof.analysis.diff.ops import OpChange
from opprof.analysis.metrics import COLUMNS
from opprof.analysis.profile import Profile
from opprof.errors import OpprofError
from opprof.formats.html.charts import stacked
from opprof.formats.html.diff_view import diff_grid, diff_overview, diff_sections
from opprof.formats.html.flame_graph import flame_graph
from opprof.formats.html.op_grid import op_grid
from opprof.formats.html.overview import overview
from opprof.formats.html.rendering import render_page
from opprof.formats.html.report_sections import further_sections
from opprof.formats.output_file import Kind, OutputFile, PathLike, is_page_name
from opprof.formats.report import sections
from opprof.formats.report.hangs import stack_lines
from opprof.formats.report.render import Report
from opprof.formats.report.table import phase_shares

KIND = Kind("a page that opprof wrote", b"<!DOCTYPE html>\n<!-- Written by opprof. -->\n")

_MAX_NAMED_FILES = 4


def report_page(profile: Profile) -> str:
    return as_page(Report(profile, "op", COLUMNS["ratio"], None, ()))


def as_page(report: Report) -> str:
    profile, limit = report.profile, report.limit
    grid = None
    if report.by != "kernel" and profile.ops:
        grid = op_grid(profile, report.by, report.sort, limit)
    phases = {str(phase): share for phase, share in phase_shares(profile.ops.values()).items()}
    return render_page(
        "report.html",
        overview=overview(profile),
        is_judged=profile.verdict.kind not in ("unknown", "stuck"),
        open_calls=sections.open_calls(profile, limit),
        stuck_stacks=stack_lines(profile.hang.processes) if profile.hang else [],
        grid=grid,
        phases=stacked(phases, lambda _: ""),
        flame=flame_graph(profile),
        functions=sections.functions(profile, limit),
        sections=further_sections(report),
        lost_events=list(sections.lost_events(profile)),
        files=_as_arguments(report.files),
    )


def diff_page(
    diff: Diff, *, files: Sequence[str] = (), limit: int | None = None, only: OpChange | None = None
) -> str:
    return render_page(
        "diff.html",
        overview=diff_overview(diff),
        files=_without_shared_folder(files),
        grid=diff_grid(diff, limit, only),
        is_open=only is not None,
        sections=diff_sections(diff, limit, only),
    )


def save_page(profile: Profile, path: PathLike) -> None:
    output = OutputFile(path, KIND)
    output.write([report_page(profile).encode()], profile.sources)


def save_diff_page(diff: Diff, path: str) -> None:
    if not is_page_name(path):
        raise OpprofError(f"a diff is saved as a page, so {path} must end in .html.")
    if diff.total is None:
        raise nothing_in_common()
    OutputFile(path, KIND).write([diff_page(diff).encode()], diff.sources)


def _as_arguments(files: Sequence[str]) -> str:
    """Names the files without their folders, which are not the reader's."""
    if not 0 < len(files) <= _MAX_NAMED_FILES:
        return "FILE…"
    return shlex.join(PurePath(each).name or each for each in files)


def _without_shared_folder(files: Sequence[str]) -> list[str]:
    paths = list(map(os.path.abspath, files))
    folder = os.path.commonpath(list(map(os.path.dirname, paths))) if paths else ""
    return [os.path.relpath(each, folder) for each in paths]
