"""Advice as lines of text, for the screen and the report."""

from __future__ import annotations

import textwrap

from opprof.analysis.advice import Advice
from opprof.formats import text

_INDENT = "  "
_MIN_START = 30


def describe_gain(advice: Advice) -> str:
    """Returns "" where no time is at stake."""
    if (gain := advice.most_gain) is None:
        return "" if advice.cost_ns is None else "It takes nearly all the time."
    return f"Up to {gain:.{2 if gain < 2 else 1 if gain < 10 else 0}f}× faster."


def headline(advice: Advice, width: int | None = None) -> str:
    """Where the width is short, the action is cut, so that the gain stays."""
    where = f"{advice.site}: " if advice.site else ""
    start, gain = text.printable(f"▸ {where}{advice.action}"), f" {describe_gain(advice)}".rstrip()
    if width is not None and len(start) > (room := max(width - len(gain), _MIN_START)):
        start = f"{start[: room - 1].rstrip()}…"
    return start + gain


def wrapped_evidence(advice: Advice, width: int) -> list[str]:
    caution = " The fix can change the results." if advice.changes_results else ""
    return textwrap.wrap(text.printable(advice.evidence + caution), width, break_on_hyphens=False)


def source_and_fix(advice: Advice, width: int) -> list[str]:
    """Returns lines of code. Those are not wrapped, but a comment that does not fit moves up."""
    lines = [f"Now:  {text.printable(advice.source)}"] if advice.source else []
    fix = (part for line in advice.fix.split("\n") for part in _fitted(line, width - len("Fix:  ")))
    for number, code in enumerate(fix):
        lines.append(f"{'      ' if number else 'Fix:  '}{text.printable(code)}".rstrip())
    return lines


def _fitted(line: str, width: int) -> list[str]:
    code, _, comment = line.partition("# ")
    if len(line) <= width or not comment:
        return [line]
    indent = " " * (len(code) - len(code.lstrip()))
    comments = [f"{indent}# {each}" for each in textwrap.wrap(comment, max(width - 6, 20))]
    return [*comments, code.rstrip()] if code.strip() else comments


def describe_advice(advice: Advice, width: int) -> list[str]:
    width -= len(_INDENT)
    details = [*wrapped_evidence(advice, width), *source_and_fix(advice, width)]
    return [f"{headline(advice)}  [{advice.rule}]", *(_INDENT + line for line in details)]
