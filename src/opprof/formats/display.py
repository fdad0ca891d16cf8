"""Profiles and diffs as plain text for IPython. A notebook shows their HTML instead."""

from __future__ import annotations

from opprof.analysis.diff.compare import Diff
from opprof.analysis.profile import Profile
from opprof.formats import text
from opprof.formats.report.diff.table import diff_as_table
from opprof.formats.report.table import as_table

_MAX_ROWS = 15


def profile_text(profile: Profile) -> str:
    if not profile.has_data:
        return "\n".join(["No ops ran.", *map(text.printable, profile.warnings)])
    rows = profile.rows()
    table = as_table(profile, rows[:_MAX_ROWS], "op", _MAX_ROWS).rstrip()
    if len(rows) <= _MAX_ROWS:
        return table
    left_out = text.plural(len(rows) - _MAX_ROWS, "more op")
    return f"{table}\n\nThe table leaves out {left_out}. rows() and to_pandas() have them all."


def diff_text(diff: Diff) -> str:
    return repr(diff) if diff.total is None else diff_as_table(diff).rstrip()
