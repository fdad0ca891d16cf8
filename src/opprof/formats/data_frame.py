"""The rows of a report as a pandas DataFrame."""

from __future__ import annotations

from typing import TYPE_CHECKING

from opprof.analysis.metrics import COLUMNS, FIELDS
from opprof.analysis.op_table import grouping_named
from opprof.analysis.profile import Profile
from opprof.errors import OpprofError
from opprof.formats.report.records import csv_fields
from opprof.formats.report.render import Report

if TYPE_CHECKING:
    import pandas


def as_data_frame(profile: Profile, by: str) -> pandas.DataFrame:
    """Has the columns of the CSV, then any that only the JSON has, and the values of the JSON."""
    try:
        import pandas
    except ImportError as error:
        raise OpprofError(
            f"to_pandas needs pandas, which cannot be imported ({error}). "
            "Install it with `pip install pandas`."
        ) from error
    report = Report(
        profile, "kernel" if by == "kernel" else grouping_named(by), COLUMNS["ratio"], None, ()
    )
    records = report.records()
    fields = dict.fromkeys([*csv_fields(records), *(key for row in records.rows for key in row)])
    columns = {field: [row[field] for row in records.rows] for field in fields}
    return pandas.DataFrame(
        {field: pandas.Series(each, dtype=_dtype(field, each)) for field, each in columns.items()}
    )


def _dtype(field: str, values: list[object]) -> str:
    """Chooses a type that has a missing value, as floats would round long times in nanoseconds."""
    present = [each for each in values if each is not None]
    if not present:
        return "Float64" if field in FIELDS and FIELDS[field].unit != "text" else "string"
    for types, dtype in (
        (bool, "boolean"),
        (int, "Int64"),
        (int | float, "Float64"),
        (str, "string"),
    ):
        if all(isinstance(each, types) for each in present):
            return dtype
    return "object"
