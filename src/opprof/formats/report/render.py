"""The formats of `opprof report`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from opprof.analysis.gpu.summary import KernelStats
from opprof.analysis.metrics import Metric
from opprof.analysis.op_table import Grouping, OpStats
from opprof.analysis.profile import Profile
from opprof.formats.report.classic import as_classic
from opprof.formats.report.columns import sort_rows
from opprof.formats.report.fitting import Terminal
from opprof.formats.report.kernels import sort_kernels
from opprof.formats.report.records import Records, as_csv, as_json, kernel_records, op_records
from opprof.formats.report.table import as_kernel_table, as_table
from opprof.model.totals import Phase


class Report(NamedTuple):
    profile: Profile
    by: Grouping | Literal["kernel"]
    sort: Metric
    limit: int | None
    phases: Sequence[Phase]  # those that have rows of their own in the classic table
    files: Sequence[str] = ()  # those that the profile was read from
    width: int | None = None  # the terminal's, if the table goes to one

    def rows(self, by: Grouping) -> list[OpStats]:
        return sort_rows(self.profile.rows(by), self.sort)[: self.limit]

    def kernels(self) -> list[KernelStats]:
        return sort_kernels(self.profile.kernels, self.sort)[: self.limit]

    def records(self) -> Records:
        if self.by == "kernel":
            return kernel_records(self.kernels())
        return op_records(self.profile, self.rows(self.by), self.by)

    def table(self) -> str:
        terminal = Terminal(self.width, self.sort) if self.width else None
        if self.by == "kernel":
            return as_kernel_table(self.profile, self.kernels(), self.limit, terminal)
        return as_table(self.profile, self.rows(self.by), self.by, self.limit, terminal)

    def classic(self) -> str:
        by_ratio = self.sort.key == "ratio"
        return as_classic(self.profile, self.rows("thread"), self.phases, by_ratio=by_ratio)

    def page(self) -> str:
        # Jinja is slow to import, and the other formats do not need it.
        from opprof.formats.html.pages import as_page

        return as_page(self)


class ReportFormat(NamedTuple):
    render: Callable[[Report], str]
    has_warnings: bool  # otherwise the command prints them to stderr


FORMATS = {
    "table": ReportFormat(Report.table, has_warnings=True),
    "classic": ReportFormat(Report.classic, has_warnings=False),
    "json": ReportFormat(lambda each: as_json(each.profile, each.records()), has_warnings=True),
    "csv": ReportFormat(lambda each: as_csv(each.records()), has_warnings=False),
    "html": ReportFormat(Report.page, has_warnings=True),
}
