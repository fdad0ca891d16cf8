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


def describe_advice(advice: Advice, width: int) -> list[str]:
    """Returns the headline and the evidence, wrapped, and then the code, which is never wrapped."""
    caution = " The fix can change the results." if advice.changes_results else ""
    evidence = text.printable(f"{advice.evidence}{caution} [{advice.rule}]")
    lines = textwrap.wrap(headline(advice), width, subsequent_indent=_INDENT)
    lines += textwrap.wrap(
        evidence, width, initial_indent=_INDENT, subsequent_indent=_INDENT, break_on_hyphens=False
    )
    if advice.source:
        lines.append(f"{_INDENT}Now:  {text.printable(advice.source)}")
    for number, code in enumerate(advice.fix.split("\n")):
        lines.append(f"{_INDENT}{'      ' if number else 'Fix:  '}{text.printable(code)}".rstrip())
    return lines
