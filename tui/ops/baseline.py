"""The figures that the live ones are compared with."""

from __future__ import annotations

from rich.text import Text

from opprof.analysis.diff.ops import ave_change, drift_of, shifts_of, verdict_of
from opprof.analysis.diff.run import by_op
from opprof.analysis.metrics import Metric
from opprof.analysis.op_table import OpStats
from opprof.analysis.profile import Profile
from opprof.formats import text
from opprof.tui import palette

_STYLES = {"slower": f"bold {palette.BAD}", "faster": f"bold {palette.GOOD}"}


class Baseline:
    def __init__(self, profile: Profile) -> None:
        self._is_partial = profile.complete is False
        self._rows = by_op(profile)
        self._drift: float | None = None
        self.metric = Metric("", "change", "Change", "change", priority=40, derive=self.change)

    def follow(self, shown: Profile) -> None:
        self._drift = drift_of(shifts_of(self._rows, by_op(shown)))

    def describe(self) -> str:
        parts = ["partial baseline"] if self._is_partial else []
        if self._drift is not None:
            parts.append(f"drift {text.signed_percent(self._drift)}")
        return ", ".join(parts) or "baseline"

    def change(self, row: OpStats) -> float | None:
        before = self._rows.get(row.op)
        return None if before is None else ave_change(before, row)

    def cell(self, row: OpStats) -> Text:
        """Formats the change of Ave, in bold where a diff would call it the op's own."""
        before = self._rows.get(row.op)
        change = self.change(row)
        if before is None or change is None:
            return Text(text.MISSING if before else "new", palette.FAINT)
        verdict = verdict_of(change, self._drift, None, min(before.calls, row.calls))
        return Text(text.signed_percent(change), _STYLES.get(verdict, ""))
