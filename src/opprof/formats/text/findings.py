"""The wording of every finding, for the screen, the reports and Python."""

from __future__ import annotations

from collections.abc import Callable

from opprof.analysis.findings import Evidence, Finding
from opprof.analysis.gpu.activity import SHORT_GAP_NS
from opprof.analysis.gpu.idle_causes import Cause
from opprof.analysis.verdict.rules import Verdict
from opprof.formats import text
from opprof.formats.text.kernel_names import short_name

_MIN_STATED_SHARE = 0.005
_RECLASSIFIED = {"launches": "launches", "tiny_ops": "tiny ops", "executor": "the executor"}
_REMEDIES = {
    "gpu": "With faster kernels",
    "compute": "With faster kernels",
    "starved": "With a core of its own",
    "waiting": "Without the waiting",
    "overhead": "Without overhead",
}


def describe_finding(finding: Finding) -> str:
    wording = _WORDING[finding.code]
    if isinstance(wording, str):
        shares = {name: _percent(share) for name, share in finding.evidence.items()}
        sentence = wording.format_map(shares)
    else:
        sentence = wording(finding.evidence)
    if isinstance(finding, Verdict) and (gain := finding.most_gain) is not None:
        figure = f"{gain:.1f}" if gain < 9.95 else f"{gain:.0f}"
        sentence += f" {_REMEDIES[finding.kind]} it would be at most {figure}× as fast."
    return sentence


def describe_busy(usage: Evidence) -> tuple[str, str]:
    """Returns how busy a GPU was, and a remark on collectives that may be empty."""
    in_collectives = usage["collectives_only_ns"] / usage["observed_ns"]
    remark = f" ({_gpu_share(in_collectives)} only in collectives)" if in_collectives else ""
    return f"busy {_gpu_share(usage['busy_share'])}", remark


def describe_short_gaps(usage: Evidence) -> str:
    """Returns "" unless the GPU was idle mostly because launches came too slowly."""
    cause, half_ns = usage["idle_causes"][0], usage["idle_ns"] / 2
    is_mostly_queued = cause.state == "queued" and cause.idle_ns > half_ns
    if usage["in_short_gaps_ns"] <= half_ns or is_mostly_queued:
        return ""
    share = _gpu_share(usage["in_short_gaps_ns"] / usage["idle_ns"])
    return f"{share} in gaps under {SHORT_GAP_NS / 1e6:g} ms, between launches"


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
    return f"{_gpu_share(cause.idle_ns / idle_ns)} in {what}" + (f" ({where})" if where else "")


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


def _lagging_rank(lag: Evidence) -> str:
    others = "the other rank" if lag["ranks"] == 2 else "a typical rank"
    own, typical = map(
        text.amount if lag["sign"] == "fewer calls" else text.duration, lag["figures"]
    )
    if lag["sign"] == "waits least":
        sign = f"it spends {own} in collectives, where {others} waits {typical}"
    elif lag["sign"] == "slower ops":
        of_gpu = " of GPU time" if lag["on_gpu"] else ""
        sign = f"it takes {own}{of_gpu} over the same ops that take {others} {typical}"
    else:
        sign = f"it makes {own} calls a second, and {others} {typical}"
    where = "No single op or range accounts for that: look at its timeline"
    if excess := lag["excess"]:
        slow, usual = map(text.duration, excess.ave_ns)
        where = f"{text.printable(excess.name)} takes it {slow} a call, against {usual}"
    return f"Rank {lag['rank']} lags: {sign}. {where}."


def _gpu_bound(shares: Evidence) -> str:
    sentence = f"GPU-bound: the GPU works for at least {_percent(shares['gpu_at_least'])}"
    if shares["wait"] is None:
        return f"{sentence} of wall time."
    return f"{sentence} of wall time, and the thread waits for it for {_percent(shares['wait'])}."


def _near_tie(shares: Evidence) -> str:
    (first, largest), (second, next_largest) = shares["largest"].items()
    return (
        f"Undecided: {first} takes {_percent(largest)} of wall time and {second} "
        f"{_percent(next_largest)}. Unclassified time, {_percent(shares['unclassified'])}, could "
        "tip the balance."
    )


def _unclassified(evidence: Evidence) -> str:
    where = f", most of it in {evidence['op']}" if evidence["op"] else ""
    return (
        f"Undecided: {_percent(evidence['unclassified'])} of wall time is unclassified{where}. "
        "It may be compute that no hook sees."
    )


def _python_bound(shares: Evidence) -> str:
    return (
        f"Python-bound: {_percent(shares['python'])} of wall time is between ops, in Python or in "
        f"code that no hook sees{_against(shares)}."
    )


def _overhead_bound(shares: Evidence) -> str:
    parts = [name for key, name in _RECLASSIFIED.items() if shares[key] >= _MIN_STATED_SHARE]
    including = f" (with {' and '.join(parts)})" if parts else ""
    return (
        f"Overhead-bound: {_percent(shares['framework'])} of wall time is framework overhead"
        f"{including} and {_percent(shares['python'])} Python between ops{_against(shares)}."
    )


def _against(shares: Evidence) -> str:
    """Returns the useful work that overhead is to be compared with."""
    clause = ""
    if shares["compute"] >= _MIN_STATED_SHARE and not shares["launches"]:
        clause += f", against {_percent(shares['compute'])} compute"
    if shares["gpu_at_most"] is not None:
        clause += f", while the GPU works for at most {_percent(shares['gpu_at_most'])}"
    return clause


def _percent(share: float) -> str:
    return "under 1%" if 0 < share < _MIN_STATED_SHARE else f"{share:.0%}"


def _gpu_share(share: float) -> str:
    """Never rounds up to 100%."""
    return ">99%" if 0.995 <= share < 1 else text.percent(share, 0)


# In a template, each piece of evidence is a share, and is shown as a percentage.
_WORDING: dict[str, str | Callable[[Evidence], str]] = {
    "no-ops": "No verdict: no op was recorded.",
    "gpu-not-recorded": "No verdict: the program uses a GPU, whose work was not recorded.",
    "gpu-bound": _gpu_bound,
    "gpu-partly-recorded": "No verdict: the GPU's work was recorded only in part.",
    "maybe-gpu-bound": "Perhaps GPU-bound: the GPU works for between {gpu_at_least} and "
    "{gpu_at_most} of wall time.",
    "cpu-starved": "Starved of CPU: the thread waits for a core for {waiting_for_cpu} of wall "
    "time.",
    "near-tie": _near_tie,
    "unclassified": _unclassified,
    "compute-bound": "Compute-bound: kernels take {compute} of wall time.",
    "device-wait": "Waiting: ops are blocked on a device for {wait} of wall time.",
    "sleeping": "Waiting: outside compute, the thread sleeps or is blocked for {waiting} of wall "
    "time, perhaps on input, a lock or the GIL.",
    "sleep-not-measured": "Undecided: {between_ops} of wall time is between ops, and it was not "
    "measured whether the thread was running or asleep then.",
    "python-bound": _python_bound,
    "maybe-python-bound": lambda shares: f"Perhaps {_python_bound(shares)}",
    "overhead-bound": _overhead_bound,
    "lagging-rank": _lagging_rank,
    "no-lagging-rank": lambda job: f"None of the {job['ranks']} ranks stands out as lagging.",
    "lag-unknown": lambda _: "Whether a rank lags is unknown: their GPUs were not recorded.",
    "gpu-usage": _gpu_usage,
}
