"""The figures that the live ones are compared with."""

from __future__ import annotations

from rich.text import Text

from opprof.analysis.diff.compare import (
    MIN_CALLS,
    MIN_CHANGE,
    ave_change,
    by_op,
    drift_of,
    steady_shifts,
)
from opprof.analysis.metrics import Metric
from opprof.analysis.op_table import OpStats
from opprof.analysis.profile import Profile
from opprof.formats import text
from opprof.tui import palette


class Baseline:
    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._rows = by_op(profile)
        self._drift: float | None = None
        self.metric = Metric("", "change", "Change", "change", priority=40, derive=self.change)

    def follow(self, shown: Profile) -> None:
        self._drift = drift_of(steady_shifts(self._profile, shown))

    def describe(self) -> str:
        parts = ["partial baseline"] if self._profile.complete is False else []
        if self._drift is not None:
            parts.append(f"drift {text.signed_percent(self._drift)}")
        return ", ".join(parts) or "baseline"

    def change(self, row: OpStats) -> float | None:
        before = self._rows.get(row.op)
        return None if before is None else ave_change(before, row)

    def cell(self, row: OpStats) -> Text:
        """Formats the change of Ave, in bold if it remains once the drift is taken out."""
        before = self._rows.get(row.op)
        change = self.change(row)
        if before is None or change is None:
            return Text(text.MISSING if before else "new", palette.FAINT)
        net_change = (1 + change) / (1 + (self._drift or 0)) - 1
        style = ""
        both = (change, net_change)
        stands_out = min(both) >= MIN_CHANGE or max(both) <= -MIN_CHANGE
        if stands_out and min(before.calls, row.calls) >= MIN_CALLS:
            style = f"bold {palette.BAD if net_change > 0 else palette.GOOD}"
        return Text(text.signed_percent(change), style)
