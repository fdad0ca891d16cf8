"""Findings: conclusions about a profile, as data. formats/text words them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from opprof.analysis.epochs import summed
from opprof.analysis.gpu.activity import DeviceActivity, device_activities
from opprof.analysis.ranks import Lag, find_lag, ranks_of, waits_unseen
from opprof.model.process import Process

_MAX_IDLE_CAUSES = 3

# Numbers, strings, and lists and named tuples of them, so that JSON can hold all of it.
Evidence = Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Finding:
    code: str
    evidence: Evidence

    @property
    def text(self) -> str:
        # The wording depends on the analysis, so it can only be imported when it is needed.
        from opprof.formats.text.findings import describe_finding

        return describe_finding(self)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.code!r}: {self.text}>"


def rank_totals(processes: Sequence[Process]) -> list[Process]:
    """Returns the processes that are ranks, each with its epochs summed."""
    ids = {each.id for each in ranks_of(processes)}
    return [each for each in summed(processes) if each.id in ids]


def rank_findings(processes: Sequence[Process]) -> Iterator[Finding]:
    """Says that none of several ranks lags. One that does is the verdict."""
    ranks = rank_totals(processes)
    if len(ranks) > 1 and find_lag(ranks) is None:
        yield no_lag_finding(ranks)


def lag_finding(lag: Lag) -> Finding:
    evidence = {
        "rank": lag.process.rank,
        "ranks": lag.rank_count,
        "sign": lag.sign,
        "figures": lag.figures,
        "on_gpu": lag.on_gpu,
        "excess": lag.excess,
    }
    return Finding("lagging-rank", evidence)


def no_lag_finding(ranks: Sequence[Process]) -> Finding:
    code = "lag-unknown" if any(map(waits_unseen, ranks)) else "no-lagging-rank"
    return Finding(code, {"ranks": len(ranks)})


def gpu_findings(processes: Sequence[Process]) -> Iterator[Finding]:
    """Says how busy each process kept each GPU, and why not more."""
    for process in processes:
        for activity in device_activities(process):
            if finding := gpu_usage_finding(activity, process.start_ns, process.end_ns):
                yield finding


def gpu_usage_finding(activity: DeviceActivity, start_ns: int, end_ns: int) -> Finding | None:
    """Returns None if the GPU was not observed between these times."""
    if (usage := activity.usage(start_ns, end_ns)) is None:
        return None
    causes = activity.causes.between(start_ns, end_ns, _MAX_IDLE_CAUSES) if usage.idle_ns else []
    where = {"pid": activity.process.pid, "rank": activity.process.rank, "device": activity.device}
    figures = usage._asdict() | {"busy_share": usage.busy_share, "idle_causes": causes}
    return Finding("gpu-usage", where | figures)
