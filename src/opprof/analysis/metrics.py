"""The table of per-op metrics.

The screen's columns and help, the text report, JSON, CSV, `--sort` and the diff all follow from
it. To add a metric, append a row. `opprof --help` imports this module, so it must not load NumPy.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    from opprof.analysis.op_table import OpStats
    from opprof.analysis.profile import Profile

Unit = Literal["text", "count", "amount", "duration", "bytes", "percent", "change"]


class Metric(NamedTuple):
    field: str  # the name in JSON, in CSV and as an attribute of a row; "" for a column alone
    key: str = ""  # the name for --sort; "" for a metric that has no column
    title: str = ""
    unit: Unit = "duration"
    priority: int = 200  # a narrow screen leaves out the columns with the highest numbers first
    help: str = ""
    derive: Callable[[OpStats], Any] | None = None  # for a field that OpStats does not define
    is_shown: Callable[[Profile, Sequence[OpStats]], bool] = lambda profile, rows: True
    is_extreme: bool = False  # whether a time window knows it only from the histogram
    diff_title: str = ""  # gives it a table in `opprof diff`, and KEY_change in the diff's JSON
    is_sum: bool = False  # whether it grows with the calls, so that a diff compares it per call

    def value(self, row: OpStats) -> Any:  # noqa: ANN401
        """Returns the row's figure, or None where it was not measured."""
        return self.derive(row) if self.derive else getattr(row, self.field)


def _has_children(profile: Profile, rows: Sequence[OpStats]) -> bool:
    return any(row.self_ns != row.total_ns for row in rows)


def _has_percentiles(profile: Profile, rows: Sequence[OpStats]) -> bool:
    return not rows or any(len(row.totals.histogram.counts) for row in rows)


def _has_gpu(profile: Profile, rows: Sequence[OpStats]) -> bool:
    return any(process.gpu for process in profile.processes)


def _has_flops(profile: Profile, rows: Sequence[OpStats]) -> bool:
    return any(row.totals.flops for row in rows)


def _gflops_per_second(row: OpStats) -> float | None:
    # Under --nested, the kernel of an operator that has FLOPs can be a row of its own.
    ns = row.total_ns if row.name.startswith("aten::") else row.self_ns
    if row.gpu_ns is not None:
        ns = row.gpu_ns
    return row.totals.flops / ns if row.totals.flops and ns else None


def _counted(metric: Metric) -> Metric:
    """Completes a metric whose field is a member of layout.OpCounter, in lower case."""
    return metric._replace(
        derive=lambda row: row.counters.get(metric.field),
        is_shown=lambda profile, rows: any(metric.field in row.counters for row in rows),
        is_sum=True,
    )


METRICS = (
    Metric("name", "name", "Op", unit="text"),
    Metric("framework"),
    Metric("calls", "calls", "Calls", unit="count", priority=20),
    Metric("total_ns", "total", "Total", priority=80, help="Time in finished calls"),
    Metric(
        field="self_ns",
        key="self",
        title="Self",
        priority=170,
        help="Total, less the ops within that have rows of their own",
        is_shown=_has_children,
    ),
    Metric("min_ns", "min", "Min", priority=160, is_extreme=True),
    Metric("max_ns", "max", "Max", priority=150, is_extreme=True),
    Metric("ave_ns", "ave", "Ave", priority=30),
    Metric("p50_ns", "p50", "p50", priority=140, is_shown=_has_percentiles),
    Metric("p99_ns", "p99", "p99", is_shown=_has_percentiles, priority=40),
    Metric("ratio", "ratio", "Ratio", "percent", priority=10, help="The op's Self over all Self"),
    Metric(
        field="",
        key="infershape",
        title="Infer",
        unit="percent",
        priority=70,
        help="The share of Self that is shape inference; a lower bound",
        derive=lambda row: row.infershape_share,
    ),
    Metric(
        field="",
        key="compute",
        title="Compute",
        unit="percent",
        priority=180,
        derive=lambda row: row.phase_share("compute"),
    ),
    Metric("infershape_ns", derive=lambda row: row.phase_ns("infershape")),
    Metric("compute_ns", derive=lambda row: row.phase_ns("compute")),
    Metric("alloc_ns", derive=lambda row: row.phase_ns("alloc")),
    Metric("wait_ns", derive=lambda row: row.phase_ns("wait")),
    Metric("other_ns", derive=lambda row: row.phase_ns("other") or 0),
    Metric(
        field="gpu_ns",
        key="gpu",
        title="GPU",
        priority=50,
        help="Time in the kernels, copies and memsets that the op launched",
        is_shown=_has_gpu,
        diff_title="GPU time",
        is_sum=True,
    ),
    Metric("gpu_ratio", "gpu_ratio", "GPU Ratio", "percent", priority=90, is_shown=_has_gpu),
    _counted(Metric("allocations")),
    _counted(
        Metric(
            field="allocated_bytes",
            key="allocated",
            title="Allocated",
            unit="bytes",
            priority=60,
            help="Tensor memory that the op took from its framework's allocator",
            diff_title="Allocated",
        )
    ),
    _counted(Metric("frees")),
    _counted(Metric("freed_bytes")),
    Metric("sampled"),
    _counted(Metric("nodes_made")),
    _counted(Metric("nodes_run")),
    Metric("flops", derive=lambda row: row.totals.flops or None),
    Metric(
        field="gflops_per_second",
        key="gflops",
        title="GFLOP/s",
        unit="amount",
        priority=120,
        help="FLOPs of matrix products, convolutions and attention, over the op's time or GPU time",
        derive=_gflops_per_second,
        is_shown=_has_flops,
    ),
)

COLUMNS = {metric.key: metric for metric in METRICS if metric.key}
FIELDS = {metric.field: metric for metric in METRICS if metric.field}
COMPARED = tuple(metric for metric in METRICS if metric.diff_title)
