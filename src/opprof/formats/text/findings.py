"""The wording of findings, for the screen, the reports and Python. verdicts.py has the verdict."""

from __future__ import annotations

from collections.abc import Callable

from opprof.analysis.findings import Evidence, Finding
from opprof.analysis.gpu.activity import SHORT_GAP_NS
from opprof.analysis.gpu.idle_causes import Cause
from opprof.analysis.verdict.rules import Verdict
from opprof.formats import text
from opprof.formats.text.causes import share
from opprof.formats.text.kernel_names import short_name
from opprof.formats.text.verdicts import describe_lag, describe_verdict


def describe_finding(finding: Finding) -> str:
    if isinstance(finding, Verdict):
        return describe_verdict(finding)
    return _WORDING[finding.code](finding.evidence)


def describe_busy(usage: Evidence) -> tuple[str, str]:
    """Returns how busy a GPU was, and a remark on collectives that may be empty."""
    in_collectives = usage["collectives_only_ns"] / usage["observed_ns"]
    remark = f" ({share(in_collectives)} only in collectives)" if in_collectives else ""
    return f"busy {share(usage['busy_share'])}", remark


def describe_short_gaps(usage: Evidence) -> str:
    """Returns "" unless the GPU was idle mostly because launches came too slowly."""
    cause, half_ns = usage["idle_causes"][0], usage["idle_ns"] / 2
    is_mostly_queued = cause.state == "queued" and cause.idle_ns > half_ns
    if usage["in_short_gaps_ns"] <= half_ns or is_mostly_queued:
        return ""
    part = share(usage["in_short_gaps_ns"] / usage["idle_ns"])
    return f"{part} in gaps under {SHORT_GAP_NS / 1e6:g} ms, between launches"


def describe_cause(cause: Cause) -> tuple[str, str]:
    """Returns what happened while a GPU was idle, and where, which may be empty."""
    if cause.state == "lost":
        return "a time whose events were lost", ""
    names = [text.printable(name) for name in (cause.op, cause.call) if name is not None]
    if cause.state == "queued":
        names = ["a wait on the device, with work queued"]
        names += [short_name(cause.queued)] if cause.queued else []
    if names:
        return " › ".join(names), f"in {text.printable(cause.range)}" if cause.range else ""
    if cause.range is None:
        return "code outside any op or range", ""
    return text.printable(cause.range), "outside any op"


def describe_cause_share(cause: Cause, idle_ns: int) -> str:
    what, where = describe_cause(cause)
    return f"{share(cause.idle_ns / idle_ns)} in {what}" + (f" ({where})" if where else "")


def _gpu_usage(usage: Evidence) -> str:
    owner = f"pid {usage['pid']}" if usage["rank"] is None else f"rank {usage['rank']}"
    busy, in_collectives = describe_busy(usage)
    opening = (
        f"GPU {usage['device']} of {owner} was {busy} of {text.duration(usage['observed_ns'])}"
    )
    if not (idle_ns := usage["idle_ns"]):
        return f"{opening}{in_collectives}."
    short_gaps = describe_short_gaps(usage)
    causes = "; ".join(describe_cause_share(cause, idle_ns) for cause in usage["idle_causes"])
    idle = text.duration(idle_ns) + (f", {short_gaps}" if short_gaps else "")
    return f"{opening}{in_collectives} and idle for {idle}. Of the idle time: {causes}."


_WORDING: dict[str, Callable[[Evidence], str]] = {
    "lagging-rank": describe_lag,
    "no-lagging-rank": lambda job: f"None of the {job['ranks']} ranks stands out as lagging.",
    "lag-unknown": lambda _: "Whether a rank lags is unknown: their GPUs were not recorded.",
    "gpu-usage": _gpu_usage,
}
