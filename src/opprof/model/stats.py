"""The rows of a table: totals summed over threads, ranges and processes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from opprof.model.details import DETAIL_KINDS, DetailKind
from opprof.model.keys import OpKey, OpName
from opprof.model.process import Process
from opprof.model.totals import Phase, Timing, Totals, combined_by_key, totals_since

Grouping = Literal["op", "thread", "process", "range"] | DetailKind
GroupValue = int | str | None
_RowKey = tuple[OpName, str, GroupValue]

# Each gives a row's group: what keeps equal ids on different hosts apart, and the value to show.
_GROUP_OF: dict[Grouping, Callable[[Process, OpKey], tuple[str, GroupValue]]] = {
    "op": lambda process, key: ("", None),
    "thread": lambda process, key: (process.id, process.threads[key.thread]),
    "process": lambda process, key: (process.id, process.pid),
    "range": lambda process, key: ("", key.range),
}
GROUPINGS: tuple[Grouping, ...] = (*_GROUP_OF, *DETAIL_KINDS)


@dataclass(frozen=True, slots=True)
class OpStats:
    """One op's figures, under the names that they have in `report --format json`."""

    name: str
    framework: str
    totals: Totals
    ratio: float
    group: GroupValue = None
    process_id: str = ""  # set when grouped by thread or process
    gpu_ns: int | None = None  # None unless a GPU was observed in a process that ran the op
    gpu_ratio: float | None = None  # of all GPU time, including what no op launched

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
    def ave_ns(self) -> float:
        return self.totals.whole.ave_ns

    @property
    def gpu_ave_ns(self) -> float | None:
        return None if self.gpu_ns is None else self.gpu_ns / self.calls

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
    def infershape_ns(self) -> int | None:
        return self.phase_ns("infershape")

    @property
    def compute_ns(self) -> int | None:
        return self.phase_ns("compute")

    @property
    def alloc_ns(self) -> int | None:
        return self.phase_ns("alloc")

    @property
    def wait_ns(self) -> int | None:
        return self.phase_ns("wait")

    @property
    def other_ns(self) -> int:
        return self.phase_ns("other") or 0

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


def op_stats(processes: Iterable[Process], by: Grouping = "op") -> list[OpStats]:
    """One row for each op and group, the largest Ratio first."""
    parts: dict[_RowKey, list[Totals]] = {}
    gpu_ns: dict[_RowKey, int] = {}
    all_gpu_ns = 0
    for process in processes:
        if by not in _GROUP_OF:
            for op, value, totals in _split_by_detail(process, by):
                parts.setdefault((op, "", value), []).append(totals)
            continue
        launched = _gpu_ns_by_op(process)
        all_gpu_ns += sum(launched.values())
        for key, totals in process.ops.items():
            row = key.op, *_GROUP_OF[by](process, key)
            parts.setdefault(row, []).append(totals)
            if process.gpu and (launched[key] or not process.gpu_is_partial):
                gpu_ns[row] = gpu_ns.get(row, 0) + launched[key]
    sums = {key: Totals.combined(totals) for key, totals in parts.items()}
    all_self_ns = sum(totals.self_ns for totals in sums.values()) or 1

    def stats(row: _RowKey, totals: Totals) -> OpStats:
        op, process_id, value = row
        on_gpu = gpu_ns.get(row)
        gpu_ratio = None if on_gpu is None else on_gpu / (all_gpu_ns or 1)
        ratio = totals.self_ns / all_self_ns
        return OpStats(*op, totals, ratio, value, process_id, on_gpu, gpu_ratio)

    return sorted(map(stats, sums, sums.values()), key=lambda row: (-row.ratio, row.name))


def _split_by_detail(process: Process, kind: str) -> Iterator[tuple[OpName, str | None, Totals]]:
    """The calls that have no value come under None, so that an op's rows add up to it."""
    split = [(key, totals) for key, totals in process.details.totals.items() if key.kind == kind]
    yield from ((key.op, key.value, totals) for key, totals in split)
    with_value = combined_by_key((key.op, totals) for key, totals in split)
    whole = combined_by_key((key.op, totals) for key, totals in process.ops.items())
    yield from ((op, None, rest) for op, rest in totals_since(whole, with_value).items())


def _gpu_ns_by_op(process: Process) -> Counter[OpKey | None]:
    launched: Counter[OpKey | None] = Counter()
    for key, totals in process.gpu.totals.items() if process.gpu else ():
        launched[key.origin.op] += totals.whole.total_ns
    return launched


def display_names(ops: Iterable[OpName]) -> dict[OpName, str]:
    """Plain names, or "framework:name" where two frameworks share one."""
    distinct = set(ops)
    uses = Counter(op.name for op in distinct)
    return {op: op.name if uses[op.name] == 1 else f"{op.framework}:{op.name}" for op in distinct}


class OpTable(Mapping[str, OpStats]):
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
