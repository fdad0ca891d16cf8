"""A bar for each part of the average step."""

from __future__ import annotations

from rich.text import Text

from opprof.analysis.profile import Profile
from opprof.analysis.steps.summary import StepSummary
from opprof.formats import text
from opprof.tui import palette
from opprof.tui.widgets import charts

# On a lower screen, the bar takes the place of the time in ops.
HEIGHT_FOR_OWN_LINE = 30

_WIDTH_FOR_TIMES = 120
_MAX_CELLS = 40
_MIN_CELLS = 8
_MIN_SHARE = 0.01


def steps_for_bar(profile: Profile) -> StepSummary | None:
    """The bar stands under the verdict, so it is of the rank that the verdict names, if any."""
    return profile.lagging_steps or profile.steady.steps


def has_parts(steps: StepSummary | None) -> bool:
    return steps is not None and len(_parts_ns(steps)) > 1


def step_bar(steps: StepSummary, width: int) -> Text:
    """Draws the bars to one scale. Where there is no room for all, the smallest are left out."""
    step_ns, parts_ns = steps.totals.whole.ave_ns, _parts_ns(steps)
    line = Text.assemble(" ", (text.duration(step_ns), "bold"), " a step")
    labels = {
        part: f"  {part} {text.duration(ns)} " if width >= _WIDTH_FOR_TIMES else f"  {part} "
        for part, ns in parts_ns.items()
    }
    # Each bar may need one cell more for its fraction.
    while (
        cells := width - len(line) - sum(len(each) + 1 for each in labels.values())
    ) < _MIN_CELLS:
        if not labels:
            return line
        del labels[min(labels, key=parts_ns.__getitem__)]
    for part, label in labels.items():
        bar = charts.bar(parts_ns[part] / step_ns, min(cells, _MAX_CELLS)).rstrip() or "▏"
        line.append(label).append(bar, palette.WARNING if part == "input" else palette.ACCENT)
    return line


def _parts_ns(steps: StepSummary) -> dict[str, float]:
    least_ns = steps.totals.whole.ave_ns * _MIN_SHARE
    return {part: ns for part, ns in steps.split_ns.items() if ns and ns >= least_ns}
