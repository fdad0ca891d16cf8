"""The rows of `report --by kernel`: each kernel, copy and memset under the op that launched it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from opprof.analysis.gpu.summary import KernelStats
from opprof.analysis.metrics import COLUMNS, Metric
from opprof.analysis.op_table import OpStats, display_names
from opprof.analysis.profile import Profile
from opprof.formats import text
from opprof.formats.text.kernel_names import short_name
from opprof.model.gpu import Work
from opprof.model.keys import OpName

NO_OP = "(no op)"

_MAX_NAME_WIDTH = 62
_NAMESPACE = re.compile(r"(\(anonymous namespace\)|\b\w+)::")


def _kernel_cell(work: Work) -> str:
    """Returns the short name, and then what fits of the template arguments, which may differ."""
    _, bracket, arguments = work.name.partition("<")
    name = short_name(work) + text.printable(bracket + _NAMESPACE.sub("", arguments))
    return name if len(name) <= _MAX_NAME_WIDTH else name[: _MAX_NAME_WIDTH - 1] + "…"


def sort_kernels(kernels: Sequence[KernelStats], metric: Metric) -> list[KernelStats]:
    if metric.key == "name":
        return sorted(kernels, key=lambda row: (row.op is None, row.op, row.work))
    if metric.key == "self":  # a kernel has no children
        metric = COLUMNS["total"]
    return sorted(kernels, key=lambda row: -(metric.value(as_op_row(row)) or 0))


def as_op_row(row: KernelStats) -> OpStats:
    """Makes a row whose calls, times and Ratio are those of the kernel, on the GPU."""
    name, framework = row.op or (NO_OP, "")
    return OpStats(
        name=name,
        framework=framework,
        totals=row.totals,
        ratio=row.gpu_ratio,
        group=row.work.name,
        gpu_ns=row.gpu_ns,
        gpu_ratio=row.gpu_ratio,
    )


def kernel_cells(profile: Profile, kernels: Sequence[KernelStats]) -> Iterator[list[str]]:
    """Yields each op's line, which covers all it launched, and then its listed kernels."""
    names = display_names(row.op for row in profile.kernels if row.op)
    listed, launched = _by_op(kernels), _by_op(profile.kernels)
    yield ["Op and kernel", "Calls", "GPU", "GPU Ratio", "Min", "Max", "Ave", "Range"]
    gpu_ns = {op: sum(row.gpu_ns for row in launched[op]) for op in listed}
    for op, rows in sorted(listed.items(), key=lambda item: -gpu_ns[item[0]]):
        share = sum(row.gpu_ratio for row in launched[op])
        name = text.printable(names[op]) if op else NO_OP
        yield [name, "", text.duration(gpu_ns[op]), text.percent(share), "", "", "", ""]
        for row in rows:
            timing = row.totals.whole
            yield [
                "  " + _kernel_cell(row.work),
                f"{timing.calls:,}",
                text.duration(timing.total_ns),
                text.percent(row.gpu_ratio),
                *map(text.duration, (timing.min_ns, timing.max_ns, timing.ave_ns)),
                _ranges(row.ranges),
            ]


def _by_op(kernels: Sequence[KernelStats]) -> dict[OpName | None, list[KernelStats]]:
    by_op: dict[OpName | None, list[KernelStats]] = {}
    for row in kernels:
        by_op.setdefault(row.op, []).append(row)
    return by_op


def _ranges(names: Sequence[str]) -> str:
    more = f" and {len(names) - 2} more" if len(names) > 2 else ""
    return text.printable(", ".join(names[:2])) + more
