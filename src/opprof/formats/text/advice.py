"""Advice as lines of text, for the screen and the report."""

from __future__ import annotations

import textwrap

from opprof.analysis.advice import Advice
from opprof.formats import text

_INDENT = "  "


def describe_gain(advice: Advice) -> str:
    """Returns "" where no time is at stake."""
    if (gain := advice.most_gain) is None:
        return "" if advice.cost_ns is None else "This is nearly all the time."
    return f"Up to {gain:.{2 if gain < 2 else 1 if gain < 10 else 0}f}× faster."


def headline(advice: Advice) -> str:
    where = f"{advice.site}: " if advice.site else ""
    return text.printable(f"▸ {where}{advice.action} {describe_gain(advice)}".rstrip())


def wrapped_evidence(advice: Advice, width: int) -> list[str]:
    caution = " The fix can change the results." if advice.changes_results else ""
    return textwrap.wrap(text.printable(advice.evidence + caution), width, break_on_hyphens=False)


def source_and_fix(advice: Advice) -> list[str]:
    """Returns lines of code, which must not be wrapped."""
    lines = [f"Now:  {text.printable(advice.source)}"] if advice.source else []
    for number, code in enumerate(advice.fix.split("\n")):
        lines.append(f"{'      ' if number else 'Fix:  '}{text.printable(code)}".rstrip())
    return lines


def describe_advice(advice: Advice, width: int) -> list[str]:
    details = [*wrapped_evidence(advice, width - len(_INDENT)), *source_and_fix(advice)]
    return [f"{headline(advice)}  [{advice.rule}]", *(_INDENT + line for line in details)]
