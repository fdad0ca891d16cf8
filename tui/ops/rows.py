"""The lines of the op table: what is filtered in, how it is grouped, and in what order."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from opprof.analysis.epochs import process_count
from opprof.analysis.gpu.summary import KernelStats
from opprof.analysis.metrics import COLUMNS, Metric
from opprof.analysis.op_table import Grouping, GroupValue, OpStats, display_names
from opprof.analysis.profile import Profile
from opprof.formats import text
from opprof.formats.report.columns import group_label, sort_rows
from opprof.formats.report.kernels import NO_OP, as_op_row, sort_kernels
from opprof.formats.text.kernel_names import short_name
from opprof.model.breakdowns import BREAKDOWN_KINDS
from opprof.model.keys import OpName
from opprof.model.totals import RangeStats
from opprof.tui.ops.baseline import Baseline

_KERNEL_COLUMNS = ("name", "calls", "total", "min", "max", "ave", "p50", "p99", "ratio")
_PHASE_COLUMNS = ("infershape", "compute")


class OpLine(NamedTuple):
    label: str
    row: OpStats
    kernel: KernelStats | None = None  # in the list of kernels, where `row` has its figures

    @property
    def identity(self) -> object:
        return self.row.name, self.row.framework, self.row.group, self.row.process_id


class GroupLine(NamedTuple):
    label: str
    summary: str


@dataclass
class Listing:
    sort: str = "ratio"
    reverse: bool = False
    filter: str = ""
    grouping: Grouping | Literal["kernel"] = "op"
    baseline: Baseline | None = None
    has_gpu: bool = False
    lists_kernels: bool = False
    places: Mapping[OpName, str] = field(default_factory=dict)  # for the column "Mostly in"
    hidden: frozenset[str] = frozenset()  # the keys of the columns that say nothing about the rows

    @property
    def columns(self) -> dict[str, Metric]:
        """The columns from left to right. The phases come last, beside their bar."""
        if self.lists_kernels:
            return {key: COLUMNS[key] for key in _KERNEL_COLUMNS}
        columns = {}
        for key in sorted(COLUMNS, key=lambda key: key in _PHASE_COLUMNS):
            if key not in self.hidden or key == self.sort:
                columns[key] = COLUMNS[key]
            if key == "ave" and self.baseline is not None:
                columns["change"] = self.baseline.metric
        return columns

    def set_baseline(self, profile: Profile | None) -> None:
        self.baseline = None if profile is None else Baseline(profile)
        if self.sort not in self.columns:
            self.sort_by("ratio")

    def sort_by(self, key: str) -> None:
        """Sorts by a column. Choosing the same column again reverses the order."""
        self.reverse = key == self.sort and not self.reverse
        self.sort = key

    def next_grouping(self, profile: Profile) -> None:
        """Moves to the next grouping, skipping those that would make a single group."""
        useful: list[Grouping | Literal["kernel"]] = ["op", "thread"]
        keys = (key for each in profile.processes for key in each.ops)
        if profile.ranges or any(key.range is not None for key in keys):
            useful.append("range")
        if process_count(profile.processes) > 1:
            useful.append("process")
        recorded = {kind for each in profile.processes for kind in each.breakdowns.kinds}
        useful += [kind for kind in BREAKDOWN_KINDS if kind in recorded]
        if profile.gpu:
            useful.append("kernel")
        position = useful.index(self.grouping) if self.grouping in useful else -1
        self.grouping = useful[(position + 1) % len(useful)]

    def lines(self, profile: Profile) -> list[OpLine | GroupLine]:
        """Builds the table's lines. Ratios are of the whole profile, whatever the filter."""
        self.has_gpu |= any(process.gpu for process in profile.processes)
        self.places = profile.places if self.grouping == "op" else {}
        if self.grouping == "kernel" or (profile.gpu and not profile.ops):
            return self._kernel_lines(profile)
        self.lists_kernels = False
        rows = list(profile.ops.values()) if self.grouping == "op" else profile.rows(self.grouping)
        hidden = {key for key, metric in COLUMNS.items() if not metric.is_shown(profile, rows)}
        # A trace has neither Infer nor Compute, and its GPU columns make better use of their room.
        if self.has_gpu and {phase for row in rows for phase in row.phases} <= {"wait", "other"}:
            hidden.update(_PHASE_COLUMNS)
        self.hidden = frozenset(hidden)
        if self.baseline is not None:
            self.baseline.follow(profile)
        names = display_names(row.op for row in rows)
        groups: dict[tuple[str, GroupValue], list[OpLine]] = {}
        for row in sort_rows(rows, self.columns[self.sort], reverse=self.reverse):
            label = text.printable(names[row.op])
            if self.filter.casefold() in label.casefold():
                groups.setdefault((row.process_id, row.group), []).append(OpLine(label, row))

        lines: list[OpLine | GroupLine] = []
        for members in sorted(groups.values(), key=_ratio, reverse=True):
            if self.grouping != "op":
                lines.append(self._heading(profile, members))
            lines += members
        if self.grouping == "range":
            lines += self._ranges_without_ops(profile, {row.group for row in rows})
        return lines

    def _ranges_without_ops(self, profile: Profile, with_ops: set[GroupValue]) -> list[GroupLine]:
        return [
            GroupLine(f"range {text.printable(name)}", _describe_range(stats))
            for name, stats in profile.ranges.items()
            if name not in with_ops and self.filter.casefold() in name.casefold()
        ]

    def _kernel_lines(self, profile: Profile) -> list[OpLine | GroupLine]:
        """Lists each op's kernels under its name. The filter matches either name."""
        self.lists_kernels = True
        if self.sort not in self.columns:
            self.sort_by("ratio")
        names = display_names(kernel.op for kernel in profile.kernels if kernel.op)
        kernels = sort_kernels(profile.kernels, self.columns[self.sort])
        groups: dict[str, list[OpLine]] = {}
        for kernel in reversed(kernels) if self.reverse else kernels:
            op = text.printable(names[kernel.op]) if kernel.op else NO_OP
            if self.filter.casefold() in f"{op}\n{kernel.work.name}".casefold():
                line = OpLine(short_name(kernel.work), as_op_row(kernel), kernel)
                groups.setdefault(op, []).append(line)
        lines: list[OpLine | GroupLine] = []
        for op, members in sorted(groups.items(), key=lambda group: -_ratio(group[1])):
            on_gpu = text.duration(sum(line.row.total_ns for line in members))
            lines.append(GroupLine(op, f"{text.percent(_ratio(members))}, {on_gpu} on the GPU"))
            lines += members
        return lines

    def _heading(self, profile: Profile, members: list[OpLine]) -> GroupLine:
        value = members[0].row.group
        about = "≈" * any(line.row.sampled for line in members)
        in_ops = about + text.duration(sum(line.row.self_ns for line in members))
        summary = f"{about}{text.percent(_ratio(members))}, {in_ops} in these ops"
        if self.grouping == "site" and isinstance(value, str):
            site = profile.sites[value]
            source = text.printable(site.source or "")
            return GroupLine(text.printable(site.label), f"{summary}   {source}")
        if (
            self.grouping == "range"
            and isinstance(value, str)
            and (stats := profile.ranges.get(value))
        ):
            summary = f"{_describe_range(stats)}; {text.percent(_ratio(members))}, {in_ops} in ops"
        assert self.grouping != "kernel"
        label = group_label(self.grouping, value)
        is_outside_ranges = self.grouping == "range" and value is None
        is_clear_alone = self.grouping in BREAKDOWN_KINDS or is_outside_ranges
        return GroupLine(label if is_clear_alone else f"{self.grouping} {label}", summary)


def _describe_range(stats: RangeStats) -> str:
    total, p50, p99 = map(text.duration, (stats.total_ns, stats.p50_ns, stats.p99_ns))
    return f"{total} in {text.plural(stats.calls, 'call')}, p50 {p50}, p99 {p99}"


def _ratio(members: list[OpLine]) -> float:
    return sum(line.row.ratio for line in members)
