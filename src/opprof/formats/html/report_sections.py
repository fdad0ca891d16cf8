"""The sections of a report's page that follow the op table."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from opprof.analysis.epochs import summed
from opprof.analysis.profile import Profile
from opprof.analysis.ranks import collective_ns
from opprof.formats import text
from opprof.formats.html.charts import Distribution, distribution
from opprof.formats.report import sections
from opprof.formats.report.compiles import compile_lines
from opprof.formats.report.render import Report
from opprof.formats.report.sections import Block, Table
from opprof.model.process import Process
from opprof.model.steps import SLOWEST_KEPT


class Section(NamedTuple):
    title: str
    blocks: Sequence[Block]
    step_times: Distribution | None = None


def further_sections(report: Report) -> list[Section]:
    """Returns those that have something to say."""
    profile, limit, steps = report.profile, report.limit, report.profile.steady_steps
    every = (
        Section("Kernels", sections.kernels(profile, report.kernels()) if profile.kernels else []),
        Section(
            "Steps",
            sections.step_times(profile, SLOWEST_KEPT),
            distribution(steps.totals.histogram, "step") if steps else None,
        ),
        Section("Layers", sections.layers(profile, limit)),
        Section(
            "Compiles", [*compile_lines(profile, limit), *sections.fused_kernels(profile, limit)]
        ),
        Section("Processes", _processes(profile)),
        Section("Collectives", sections.collectives(profile, limit)),
        Section(
            "Memory", [*sections.memory(profile, limit), *sections.allocations(profile, limit)]
        ),
        Section("Ranges", sections.ranges(profile, limit)),
    )
    return [each for each in every if each.blocks]


def _processes(profile: Profile) -> list[Block]:
    processes = sorted(
        summed(profile.processes), key=lambda each: (each.rank is None, each.rank, each.host)
    )
    if len(processes) < 2:
        return []
    rows = list(map(_process_cells, processes))
    titles = [title for title in rows[0] if any(row[title] != text.MISSING for row in rows)]
    cells = [titles, *([row[title] for title in titles] for row in rows)]
    return [Table(cells, [at for at, each in enumerate(titles) if each in ("Host", "Command")])]


def _process_cells(process: Process) -> dict[str, str]:
    gpu = process.gpu
    gpu_ns = sum(each.whole.total_ns for each in gpu.totals.values()) if gpu else None
    return {
        "Host": process.host or text.MISSING,
        "Rank": text.MISSING if process.rank is None else str(process.rank),
        "PID": str(process.pid),
        "Calls": text.count(sum(each.whole.calls for each in process.ops.values())),
        "In ops": text.duration(sum(each.self_ns for each in process.ops.values())),
        "Collectives": text.duration(collective_ns(process)),
        "GPU": text.duration(gpu_ns),
        "Exit status": text.MISSING if process.exit_code is None else str(process.exit_code),
        "Command": text.command_line(process.command) or text.MISSING,
    }
