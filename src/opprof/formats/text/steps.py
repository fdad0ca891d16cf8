"""Steps in words, for the screen and the report."""

from __future__ import annotations

from opprof.analysis.steps.summary import Excess, Split, StepStats, StepSummary
from opprof.formats import text
from opprof.model.steps import StepKind

_KINDS: dict[StepKind, str] = {
    "model": " (calls of the model)",
    "batch": " (batches)",
    "backward": " (forward and backward passes)",
    "training": " (training iterations)",
    "marked": "",
}
_MIN_STATED_SHARE_BETWEEN = 0.05


def describe_steps(steps: StepSummary, *, with_kind: bool = True) -> str:
    kind = _KINDS[steps.kind] if with_kind else ""
    on_ranks, on_each = (f" on {steps.ranks} ranks", " on each") if steps.ranks > 1 else ("", "")
    return (
        f"{text.plural(steps.count, 'step')}{kind}{on_ranks}, "
        f"{text.amount(steps.per_second_of_job)} a second{on_each}, "
        f"p50 {text.duration(steps.p50_ns)}, p99 {text.duration(steps.p99_ns)}"
    )


def describe_left_out(steps: StepSummary, whole: StepSummary) -> list[str]:
    """Returns a line on the time and the steps that a step's figures leave out, or nothing."""
    sentences = []
    if (share := steps.between_share) and share >= _MIN_STATED_SHARE_BETWEEN:
        sentences.append(f"{text.percent(share, 0)} of the time is between steps.")
    if early := whole.count - steps.count:
        sentences.append(f"Start-up had {text.plural(early, 'more step')}.")
    return [" ".join(sentences)] if sentences else []


def describe_stages(steps: StepSummary, whole: StepSummary) -> list[str]:
    """Returns a line each for prefill and decode, or nothing if the program does not generate."""
    lines = []
    # With one prompt, the only prefill is the first step.
    for name, steady, of_run in (
        ("Prefill", steps.prefill, whole.prefill),
        ("Decode", steps.decode, whole.decode),
    ):
        if totals := steady or of_run:
            share = text.percent(totals.whole.total_ns / max(steps.totals.whole.total_ns, 1), 0)
            lines.append(
                f"{name}: {text.plural(totals.whole.calls, 'step')}, "
                f"{f'{share} of their time' if steady else 'in the start-up'}, "
                f"p50 {text.duration(totals.percentile(50))}, "
                f"p99 {text.duration(totals.percentile(99))}"
            )
    return lines


def shown_parts(split: Split) -> dict[str, float]:
    """Returns the parts that occurred, or nothing if one of them is nearly the whole step."""
    parts_ns = {str(part): ns for part, ns in split.items() if ns is not None}
    is_plain = parts_ns.keys() <= {"forward", "other"} and (
        min(parts_ns.get("forward", 0), parts_ns.get("other", 0)) <= sum(parts_ns.values()) / 200
    )
    return {} if is_plain else parts_ns


def describe_split(split: Split) -> str:
    parts_ns = shown_parts(split)
    total_ns = sum(parts_ns.values()) or 1
    return ", ".join(
        f"{part} {text.duration(ns)} ({text.percent(ns / total_ns, 0)})"
        for part, ns in parts_ns.items()
    )


def describe_slowness(steps: StepSummary, slow: StepStats) -> str:
    """Says where a step lost most time against the typical one."""
    excess = steps.excess_of(slow)
    part, part_ns = slow.part_excess_over(steps.typical_for(slow)) or (None, 0)
    # Waits for data and for other ranks lie between ops, and the part is the better name for them.
    is_unnamed = excess is None or (excess.op is None and excess.pause is None)
    is_a_wait = part in ("input", "communication") and is_unnamed
    if part and (excess is None or (is_a_wait and part_ns > excess.ns / 2)):
        return f"+{text.duration(part_ns)} in {'the rest of it' if part == 'other' else part}"
    return describe_excess(excess)


def between_ops_name(has_other_threads: bool) -> str:
    return "between this thread's ops" if has_other_threads else "between ops"


def describe_excess(excess: Excess | None) -> str:
    if excess is None:
        return text.MISSING
    if excess.op is not None:
        where = f"in {excess.op.name}"
    elif excess.pause is not None:
        where = excess.pause.name if excess.pause.framework == "gil" else f"in {excess.pause.name}"
    else:
        gap = f"after {excess.after.name}" if excess.after else "before the first op"
        where = f"{between_ops_name(excess.has_other_threads)}, the longest gap {gap}"
    if excess.throttled_ns:
        where += f"; throttled for ≈{text.duration(excess.throttled_ns)}"
    if excess.page_faults:
        where += f"; ≈{text.count(excess.page_faults)} more page faults"
    return f"+{text.duration(excess.ns)} {text.printable(where)}"
