"""The rows of a table: totals summed over threads, ranges and processes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from opprof.analysis.metrics import FIELDS
from opprof.analysis.own_times import own_times_ns
from opprof.model.breakdowns import BREAKDOWN_KINDS, WORD_FOR, BreakdownKind
from opprof.model.estimates import Estimate, split_ops
from opprof.model.gpu import OTHER_RANGES, Gpu
from opprof.model.keys import OpKey, OpName
from opprof.model.process import Process
from opprof.model.shapes import SizeRange, TensorShape, parse_shape
from opprof.model.totals import Phase, Timing, Totals, combined_by_key

Grouping = Literal["op", "thread", "process", "range"] | BreakdownKind
GroupValue = int | str | None
_RowKey = tuple[OpName, str, GroupValue]

# A group is a process id, which keeps equal ids on different hosts apart, and the value to show.
_GROUP_OF: dict[Grouping, Callable[[Process, OpKey], tuple[str, GroupValue]]] = {
    "op": lambda process, key: ("", None),
    "thread": lambda process, key: (process.id, process.threads[key.thread]),
    "process": lambda process, key: (process.id, process.pid),
    "range": lambda process, key: ("", key.range),
}
GROUPINGS: tuple[Grouping, ...] = (*_GROUP_OF, *BREAKDOWN_KINDS)
_KIND_FOR = {word: kind for kind, word in WORD_FOR.items()}
_NO_CALLS = Totals(Timing(0, 0))


@dataclass(frozen=True, slots=True)
class OpStats:
    """One op's figures, under the names that they have in `report --format json`.

    A row has no calls if GPU work ran for a call that is not counted: one that is still open, came
    before the window, or was captured in a graph.
    """

    name: str
    framework: str
    totals: Totals
    ratio: float
    group: GroupValue = None
    process_id: str = ""  # set when grouped by thread or process
    gpu_ns: int | None = None  # None unless a GPU was observed in a process that ran the op
    gpu_ratio: float | None = None  # of all GPU time, including what no op launched
    counters: Mapping[str, int] = field(default_factory=dict)  # only those that were measured
    # The rest is for rows by line, layer or shape.
    sampled: bool = False  # whether its figures are estimates
    lead_ns: int = 0  # an estimate of the time between ops that came just before its calls
    inputs: tuple[TensorShape, ...] = ()  # the dtypes and sizes of a row by shape
    size_range: SizeRange | None = None  # set if those sizes vary

    @property
    def op(self) -> OpName:
        return OpName(self.name, self.framework)

    @property
    def calls(self) -> int:
        return self.totals.whole.calls

    @property
    def total_ns(self) -> int:
        return self.totals.whole.total_ns

    @property
    def self_ns(self) -> int:
        return self.totals.self_ns

    @property
    def min_ns(self) -> int | None:
        return self.totals.whole.min_ns

    @property
    def max_ns(self) -> int | None:
        return self.totals.whole.max_ns

    @property
    def ave_ns(self) -> float | None:
        return self.totals.whole.ave_ns if self.calls else None

    @property
    def p50_ns(self) -> int | None:
        return self.totals.percentile(50)

    @property
    def p99_ns(self) -> int | None:
        return self.totals.percentile(99)

    @property
    def phases(self) -> Mapping[Phase, Timing]:
        return self.totals.phases

    @property
    def infershape_share(self) -> float | None:
        return self.phase_share("infershape")

    def phase_ns(self, phase: Phase) -> int | None:
        timing = self.phases.get(phase)
        return None if timing is None else timing.total_ns

    def phase_share(self, phase: Phase) -> float | None:
        ns = self.phase_ns(phase)
        return None if ns is None or not self.self_ns else ns / self.self_ns

    def __repr__(self) -> str:
        return f"<OpStats {self.name!r}: {self.calls} calls, {self.total_ns} ns>"

    if TYPE_CHECKING:  # for the attributes that are added below

        def __getattr__(self, field: str) -> Any: ...  # noqa: ANN401


# Every field of the JSON report is an attribute, including those that the table of metrics derives.
for _metric in FIELDS.values():
    if _metric.derive:
        setattr(OpStats, _metric.field, property(_metric.derive))


def grouping_named(name: str) -> Grouping:
    """Returns the grouping for a user's word. Raises ValueError for an unknown one."""
    for grouping in GROUPINGS:
        if _KIND_FOR.get(name, name) == grouping:
            return grouping
    known = ", ".join((*_GROUP_OF, *_KIND_FOR))
    raise ValueError(f"rows cannot be grouped by {name!r}. Choose from {known}.")


def word_for(grouping: str) -> str:
    """Returns what users call a grouping."""
    return next((word for word, kind in _KIND_FOR.items() if kind == grouping), grouping)


def op_stats(
    processes: Iterable[Process], by: str = "op", *, only: OpName | None = None
) -> list[OpStats]:
    """Returns one row for each op and group, the largest Ratio first."""
    by = grouping_named(by)
    estimates: dict[_RowKey, list[Estimate]] = {}
    sampled: set[OpName] = set()
    parts: dict[_RowKey, list[Totals]] = {}
    gpu_ns: dict[_RowKey, int] = {}
    counters: dict[_RowKey, Counter[str]] = {}
    all_gpu_ns = 0
    for process in processes:
        own = []
        for row, estimate in _rows(process, by, only):
            own.append((row, estimate.totals))
            estimates.setdefault(row, []).append(estimate)
        breakdowns = process.breakdowns
        sampled.update(
            op for op, kind in breakdowns.sampled if kind == by and by in breakdowns.kinds
        )
        for row, totals in own:
            parts.setdefault(row, []).append(totals)
        # Counters are kept for each op of a process, and cannot be split any further.
        if process.op_counters and by in ("op", "process"):
            for row in {row for row, _ in own}:
                amounts = {name: each.get(row[0], 0) for name, each in process.op_counters.items()}
                counters.setdefault(row, Counter()).update(amounts)
        if process.gpu:
            all_gpu_ns += sum(totals.whole.total_ns for totals in process.gpu.totals.values())
            for row, ns in _gpu_ns_by_row(process, process.gpu, by, [row for row, _ in own]):
                parts.setdefault(row, [])
                gpu_ns[row] = gpu_ns.get(row, 0) + ns
    sums = {key: Totals.combined(totals) if totals else _NO_CALLS for key, totals in parts.items()}
    own_ns = dict(
        zip(sums, own_times_ns((row[0], each) for row, each in sums.items()), strict=True)
    )
    all_self_ns = sum(own_ns.values()) or 1

    def stats(row: _RowKey, totals: Totals) -> OpStats:
        op, process_id, value = row
        on_gpu = gpu_ns.get(row)
        own = estimates.get(row, [])
        return OpStats(
            name=op.name,
            framework=op.framework,
            totals=totals,
            ratio=own_ns[row] / all_self_ns,
            group=value,
            process_id=process_id,
            gpu_ns=on_gpu,
            gpu_ratio=None if on_gpu is None else on_gpu / (all_gpu_ns or 1),
            counters=dict(counters.get(row, {})),
            sampled=op in sampled,
            lead_ns=sum(each.lead_ns for each in own),
            inputs=parse_shape(str(value)) if by == "shape" else (),
            size_range=own[0].size_range if own else None,
        )

    rows = (stats(row, totals) for row, totals in sums.items() if only in (None, row[0]))
    return sorted(rows, key=lambda row: (-row.ratio, row.name))


def _rows(
    process: Process, by: Grouping, only: OpName | None
) -> Iterator[tuple[_RowKey, Estimate]]:
    ops = [(key, totals) for key, totals in process.ops.items() if only in (None, key.op)]
    if by == "site" or by == "module" or by == "shape":
        wholes = combined_by_key((key.op, totals) for key, totals in ops)
        for op, value, estimate in split_ops(process.breakdowns, by, wholes):
            yield (op, "", value), estimate
    else:
        for key, totals in ops:
            yield (key.op, *_GROUP_OF[by](process, key)), Estimate(totals)


def _gpu_ns_by_row(
    process: Process, gpu: Gpu, by: Grouping, rows: Sequence[_RowKey]
) -> Iterator[tuple[_RowKey, int]]:
    """Yields all GPU time that has an op, and 0 for each of `rows` that is known to have none."""
    launched = [
        (key.origin.op, key.origin.is_captured, totals.whole.total_ns)
        for key, totals in gpu.totals.items()
        if key.origin.op
    ]
    if by in _GROUP_OF:
        shared = [thread for thread, tid in enumerate(process.threads[:1]) if tid is None]
        for key, _, ns in launched:
            yield (key.op, *_GROUP_OF[by](process, _key_of_row(process, key, shared))), ns
        without_gpu_time = rows
    else:
        # A launch has no line, layer or shape of its own, but it has the one that all calls share.
        row_counts = Counter(op for op, _, _ in rows)
        only_values = {op: value for op, _, value in rows if row_counts[op] == 1}
        for key, is_captured, ns in launched:
            yield (key.op, "", None if is_captured else only_values.get(key.op)), ns
        on_gpu = {key.op for key, _, _ in launched}
        without_gpu_time = [row for row in rows if row[0] not in on_gpu]
    if not (process.gpu_is_partial or process.gpu_was_interrupted):
        yield from ((row, 0) for row in without_gpu_time)


def _key_of_row(process: Process, key: OpKey, shared_threads: Sequence[int]) -> OpKey:
    """Finds a call's row. A full table puts it under other ranges, then on a shared thread."""
    if key in process.ops:
        return key
    ranges = (None,) if key.range is None else (key.range, OTHER_RANGES)
    threads = (key.thread, *shared_threads)
    candidates = (OpKey(key.op, thread, name) for thread in threads for name in ranges)
    return next((each for each in candidates if each in process.ops), key)


def display_names(ops: Iterable[OpName]) -> dict[OpName, str]:
    """Returns each op's plain name, or "framework:name" where two frameworks share one."""
    distinct = set(ops)
    uses = Counter(op.name for op in distinct)
    return {op: op.name if uses[op.name] == 1 else f"{op.framework}:{op.name}" for op in distinct}


class OpsByName(Mapping[str, OpStats]):
    """Ops by name. "framework:name" always works, and is the key where a name is shared."""

    def __init__(self, rows: Sequence[OpStats]) -> None:
        names = display_names(row.op for row in rows)
        self._rows = {names[row.op]: row for row in rows}
        self._qualified = {f"{row.framework}:{row.name}": row for row in rows}

    def __getitem__(self, name: str) -> OpStats:
        return self._rows[name] if name in self._rows else self._qualified[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        return repr(self._rows)
