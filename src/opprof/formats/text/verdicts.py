"""The wording of the verdict, for the screen, the reports and Python."""

from __future__ import annotations

from collections.abc import Callable

from opprof.analysis.findings import Evidence
from opprof.analysis.verdict.rules import SecondCause, Verdict
from opprof.formats import text
from opprof.formats.text.causes import CAUSE_NAMES, MIN_STATED_SHARE, share
from opprof.formats.text.hangs import WORDING as HANG_WORDING
from opprof.formats.text.pauses import describe_open_compile, describe_page_faults, describe_paused
from opprof.model.lines import line_label

# Each completes "… it would be at most 2× as fast."
_REMEDIES = {
    "gpu": "With faster kernels",
    "compute": "With faster kernels",
    "starved": "With a core of its own",
    "waiting": "Without the waiting",
    "overhead": "Without overhead",
}
_NOT_COMPUTE = ("executor", "launches", "tiny_ops")


def describe_verdict(verdict: Verdict) -> str:
    """Returns the limit, then a second large cause, and then the most that could be gained."""
    if verdict.code == "unseen-framework":
        return f"No verdict: {_unseen(verdict)}. They may take most of the time."
    wording = _WORDING[verdict.code]
    if isinstance(wording, str):
        sentences = [wording.format_map({k: share(v) for k, v in verdict.evidence.items()})]
    else:
        sentences = [wording(verdict.evidence)]
    if verdict.second:
        sentences.append(_second_cause(verdict, verdict.second))
    # A pause or a loader also slows down the rest. The advice for it allows for that in its gain.
    has_other_bound = verdict.code in ("paused", "input-bound")
    if (gain := verdict.most_gain) is not None and not has_other_bound:
        figure = f"{gain:.1f}" if gain < 9.95 else f"{gain:.0f}"
        sentences.append(f"{_REMEDIES[verdict.kind]} it would be at most {figure}× as fast.")
    if verdict.unseen_frameworks:
        sentences.append(f"However, {_unseen(verdict)}.")
    return " ".join(filter(None, [*sentences, describe_page_faults(verdict.wall_time)]))


def _unseen(verdict: Verdict) -> str:
    names = text.printable(" and ".join(verdict.unseen_frameworks))
    return f"the program imports {names}, whose ops opprof does not see"


def _second_cause(verdict: Verdict, second: SecondCause) -> str:
    figure = share(second.share)
    if second.name == "starved":
        return f"It also waits for a CPU {figure} of the time."
    phrase = CAUSE_NAMES[second.name].phrase
    if verdict.kind == "straggler":
        return f"It spends {figure} of its time on {phrase}."
    if verdict.kind == "starved":
        return f"Including that wait, {figure} goes on {phrase}."
    return f"Another {figure} goes on {phrase}."


def describe_lag(lag: Evidence) -> str:
    others = "the other rank" if lag["ranks"] == 2 else "a typical rank"
    own, typical = map(
        text.amount if lag["sign"] == "fewer calls" else text.duration, lag["figures"]
    )
    if lag["sign"] == "waits least":
        sign = f"it spends {own} in collectives, where {others} waits {typical}"
    elif lag["sign"] == "slower ops":
        of_gpu = " of GPU time" if lag["on_gpu"] else ""
        sign = f"its ops take {own}{of_gpu}, and the same ops take {others} {typical}"
    else:
        sign = f"it makes {own} calls a second, and {others} makes {typical}"
    sentence = f"Rank {lag['rank']} lags: {sign}."
    if excess := lag["excess"]:
        slow, usual = map(text.duration, excess.ave_ns)
        sentence += f" {text.printable(excess.name)} takes it {slow} a call, against {usual}."
    return sentence


def _input_bound(wait: Evidence) -> str:
    sentence = f"Input-bound: the loop waits for data {share(wait['input'])} of the time"
    if wait["step_ns"] is None:
        return f"{sentence}."
    part, step = text.duration(wait["step_input_ns"]), text.duration(wait["step_ns"])
    return f"{sentence}, {part} of each {step} step."


def _sleeping(evidence: Evidence) -> str:
    figure, site = share(evidence["waiting"]), evidence.get("site")
    where = f", mostly just before the ops at {text.printable(line_label(site))}" if site else ""
    examples = "as in a sleep, a read or a lock"
    return f"Waiting: the thread is blocked {figure} of the time, {examples}{where}."


def _gpu_bound(shares: Evidence) -> str:
    sentence = f"GPU-bound: the GPU works for at least {share(shares['gpu_at_least'])} of the time"
    if shares["wait"] is None:
        return f"{sentence}."
    return f"{sentence}. The thread waits for it {share(shares['wait'])} of the time."


def _near_tie(shares: Evidence) -> str:
    def describe(limit: str, value: float) -> str:
        if limit == "overhead":
            framework, python = share(shares["framework"]), share(shares["python"])
            return f"overhead (framework {framework}, between ops {python})"
        return f"{CAUSE_NAMES[limit].label if limit in CAUSE_NAMES else limit} ({share(value)})"

    first, second = (describe(*each) for each in shares["largest"].items())
    return f"No single limit: {first} and {second} take similar shares of the time."


def _unclassified(evidence: Evidence) -> str:
    where = f", most of it in {evidence['op']}" if evidence["op"] else ""
    return (
        f"Undecided: {share(evidence['unclassified'])} of the time is unclassified{where}. "
        "It may be compute that opprof cannot see."
    )


def _python_bound(shares: Evidence) -> str:
    python = share(shares["python"])
    return f"Python-bound: {python} of the time goes on Python between ops{_against(shares)}."


def _maybe_python_bound(shares: Evidence) -> str:
    return (
        f"Perhaps Python-bound: {share(shares['python'])} of the time is between ops, in Python or "
        "in a library that opprof cannot see."
    )


def _overhead_bound(shares: Evidence) -> str:
    largest = max(_NOT_COMPUTE, key=shares.__getitem__)
    sentence = f"Overhead-bound: the framework takes {share(shares['framework'])} of the time"
    if shares[largest] * 2 > shares["framework"]:
        sentence += f", mostly for {CAUSE_NAMES[largest].phrase},"
    return f"{sentence} and Python between ops {share(shares['python'])}{_against(shares)}."


def _against(shares: Evidence) -> str:
    """Returns the useful work that overhead is to be compared with."""
    if shares["gpu_at_most"] is not None:
        return f". The GPU works for at most {share(shares['gpu_at_most'])}"
    if shares.get("xla_at_least", 0) >= MIN_STATED_SHARE:
        return f". Meanwhile XLA's threads compute for at least {share(shares['xla_at_least'])}"
    if shares["compute"] >= MIN_STATED_SHARE:
        return f". Kernels take {share(shares['compute'])}"
    return ""


# In a template, each piece of evidence is a share, and is shown as a percentage.
_WORDING: dict[str, str | Callable[[Evidence], str]] = {
    "no-ops": "No verdict: no op was recorded.",
    **HANG_WORDING,
    "lagging-rank": describe_lag,
    "gpu-not-recorded": "No verdict: the program uses a GPU, whose work was not recorded.",
    "gpu-bound": _gpu_bound,
    "gpu-partly-recorded": "No verdict: the GPU's work was recorded only in part.",
    "maybe-gpu-bound": "Perhaps GPU-bound: the GPU works for between {gpu_at_least} and "
    "{gpu_at_most} of the time.",
    # An event loop waits for both in one system call, so they cannot be told apart.
    "idle": "Idle: the program waits for requests, or for a service that it calls, {requests} of "
    "the time.",
    "no-requests": lambda server: (
        f"Idle: the program has waited {text.duration(server['idle_ns'])} for requests, or for a "
        "service that it calls, and has run no op meanwhile."
    ),
    "input-bound": _input_bound,
    "cpu-starved": "Starved of CPU: the program waits for a CPU {waiting_for_cpu} of the time.",
    "throttled": "Throttled: the program waits for a CPU {waiting_for_cpu} of the time, and its "
    "cgroup's quota holds it back for {throttled}.",
    "paused": describe_paused,
    "still-compiling": describe_open_compile,
    "near-tie": _near_tie,
    "unclassified": _unclassified,
    "compute-bound": "Compute-bound: kernels take {compute} of the time.",
    "device-wait": "Waiting: ops wait for a device {wait} of the time.",
    "communication": "Waiting: the thread waits in collectives {ranks} of the time.",
    "sleeping": _sleeping,
    "sleep-not-measured": "Undecided: {between_ops} of the time is between ops. It was not "
    "measured whether the thread ran or slept then.",
    "profiler-overhead": "Undecided: {overhead} of the time is outside kernels, but that includes "
    "the profiler's own work. Record the program with opprof to tell them apart.",
    "too-short": "Undecided: it ran for under a millisecond, which is too short to judge. Repeat "
    "the work in a loop.",
    "python-bound": _python_bound,
    "maybe-python-bound": _maybe_python_bound,
    "overhead-bound": _overhead_bound,
}
