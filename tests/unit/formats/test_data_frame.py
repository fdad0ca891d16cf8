import csv
import io
import json
import sys

import pytest

import opprof
from opprof.cli import main
from tests.support.helpers import ROOT

FIXTURES = ROOT / "tests" / "fixtures"


@pytest.fixture
def pandas():
    return pytest.importorskip("pandas")


@pytest.mark.parametrize(
    ("file", "by"),
    [
        *(("torch_details", by) for by in ("op", "line", "layer", "shape", "site", "module")),
        *(("gpu", by) for by in ("op", "thread", "process", "range", "kernel")),
    ],
)
def test_a_frame_has_the_columns_of_the_csv_and_the_values_of_the_json(pandas, capfd, file, by):
    def printed(form):
        assert main(["report", str(path), "--by", by, "--format", form]) == 0
        return capfd.readouterr().out

    path = FIXTURES / f"{file}.opprof"
    frame = opprof.load(path).to_pandas(by=by)
    columns = next(csv.reader(io.StringIO(printed("csv"))))
    assert list(frame.columns[: len(columns)]) == columns
    assert json.loads(json.dumps(frame.to_dict("records"))) == json.loads(printed("json"))["ops"]


def test_what_was_not_measured_is_missing_and_counts_are_integers(pandas):
    frame = opprof.load(FIXTURES / "torch_details.opprof").to_pandas()
    assert frame.gpu_ns.isna().all() and pandas.api.types.is_numeric_dtype(frame.gpu_ns)
    assert 0 < frame.alloc_ns.isna().sum() < len(frame)
    assert frame.alloc_ns.dtype == frame.calls.dtype == "Int64"


def test_a_profile_without_ops_has_the_columns_and_no_rows(pandas):
    frame = opprof.Profile().to_pandas("line")
    assert frame.empty and {"name", "calls", "site"} <= set(frame.columns)


def test_a_wrong_key_is_refused(pandas):
    with pytest.raises(ValueError, match="layer"):
        opprof.Profile().to_pandas("layers")


def test_without_pandas_the_message_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(opprof.OpprofError, match="pip install pandas"):
        opprof.Profile().to_pandas()
