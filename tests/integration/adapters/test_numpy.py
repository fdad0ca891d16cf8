"""NumPy's calls as ops. scripts/check numpy runs these on other releases too."""

import sys
from collections import defaultdict

import numpy as np
import pytest

import opprof
from opprof.instrument.adapters.numpy import _QUERIES
from tests.support.helpers import PROGRAMS, assert_adds_up, calls, cli, run
from tests.support.numpy_release import PYTHON, with_numpy

CASES = [PYTHON, PROGRAMS / "numpy_cases.py"]


class Cases:
    def __init__(self, snapshot, *flags):
        self.result = cli("record", "-o", snapshot, *flags, "--", *CASES)
        self.profile = opprof.load(snapshot)
        self.rows = defaultdict(dict)
        for row in self.profile.rows("range"):
            self.rows[row.group][row.name.removeprefix("numpy.")] = row

    def calls(self, case):
        return {name: row.calls for name, row in self.rows[case].items()}


@pytest.fixture(scope="module")
def outermost(tmp_path_factory):
    return Cases(tmp_path_factory.mktemp("numpy") / "run.opprof")


@pytest.fixture(scope="module")
def nested(tmp_path_factory):
    return Cases(tmp_path_factory.mktemp("numpy") / "run.opprof", "--nested")


def hundred(names):
    return dict.fromkeys(names.split(), 100)


def test_results_errors_warnings_pickles_and_overrides_are_as_without(outermost, nested):
    plain = run(CASES)
    assert plain.returncode == 0 and "fork_within_a_loop 3\n" in plain.stdout, plain.stderr
    for cases in (outermost, nested):
        assert (cases.result.returncode, cases.result.stderr) == (0, plain.stderr)
        assert cases.result.stdout == plain.stdout
        assert not cases.profile.warnings
        assert_adds_up(cases.profile)


def test_each_call_counts_once_under_the_name_that_was_called(outermost):
    expected = {
        "ufuncs": hundred("matmul negative less exp divmod") | {"add": 200},
        "reductions": hundred("multiply.at maximum.accumulate add.reduceat subtract.outer")
        | {"add.reduce": 200},
        "functions": hundred("sum mean linalg.solve sort dot"),
        "methods": hundred("ndarray.dot ndarray.astype ndarray.mean zeros array"),
        "late_modules": {"fft.fft": 1, "lib.recfunctions.unstructured_to_structured": 1},
        "other_ufuncs": {},
    }
    assert {case: outermost.calls(case) for case in expected} == expected
    assert outermost.profile.ops["numpy.add"].framework == "numpy"
    assert outermost.profile.ops["numpy.sinh"].calls == 600
    assert outermost.profile.ops["numpy.cbrt"].calls == 1  # in the forked child
    assert outermost.calls("errors").items() >= {"divide": 1, "add": 1, "linalg.inv": 1}.items()


def test_the_inner_loop_is_compute(outermost):
    for case in ("ufuncs", "reductions", "functions"):
        for name, row in outermost.rows[case].items():
            assert row.phases["compute"].calls == row.calls, name
            assert 0 < row.compute_ns < row.self_ns and row.infershape_ns is None
    dot = outermost.rows["methods"]["ndarray.dot"]
    assert dot.compute_ns == dot.self_ns > 0
    assert outermost.rows["methods"]["zeros"].compute_ns is None
    assert outermost.rows["errors"]["add"].compute_ns is None  # the shapes did not fit
    # 100,000 runs of the loop would have overrun the ring, had each been an event.
    assert outermost.rows["many_short_loops"]["add.reduce"].compute_ns
    assert outermost.profile.lost_events == 0


def test_only_the_thread_that_imports_has_no_rows(outermost, nested):
    for cases in (outermost, nested):
        assert cases.calls("imports") == {"tan": 1, "sqrt": 1}
        assert cases.profile.ops["numpy.cos"].calls == 1


def test_calls_within_an_op_have_rows_only_when_nested(outermost, nested):
    assert outermost.calls("in_a_mark") == {"mine": 1}
    assert outermost.rows["in_a_mark"]["mine"].compute_ns
    assert outermost.calls("callbacks") == {"apply_along_axis": 1, "callback": 3}
    assert nested.calls("in_a_mark") == {"mine": 1, "multiply": 1, "sum": 1, "add.reduce": 1}
    assert nested.calls("callbacks")["exp"] == 3
    inner = hundred("linalg.solve linalg._umath_linalg.solve sort ndarray.sort")
    assert nested.calls("functions").items() >= inner.items()


def test_a_call_that_is_handed_to_another_kind_of_array_hides_nothing(outermost):
    assert outermost.calls("overrides") == {"negative": 2, "sqrt": 1}


def test_every_dispatched_function_of_every_public_module_is_hooked(record):
    code = """
import contextlib, importlib, pkgutil, sys, warnings, numpy
warnings.simplefilter("ignore")
skipped = {"tests", "testing", "f2py", "distutils", "conftest", "setup", "typing", "core"}
def visit(module):
    for each in list(vars(module).values()):
        if type(each) is type(numpy.sum) and each not in seen:
            seen.add(each)
            with contextlib.suppress(TypeError, ValueError): each(no_such_argument=1)
    for found in pkgutil.iter_modules(vars(module).get("__path__", [])):
        if found.name not in skipped and not found.name.startswith("_"):
            visit(importlib.import_module(f"{module.__name__}.{found.name}"))
seen = set()
visit(numpy)
print(*{f"{each.__module__}.{each.__name__}" for each in seen})
"""
    profile, stdout, _ = record(with_numpy(code))
    dispatched = set(stdout.split())
    assert len(dispatched) > 250 and dispatched >= set(profile.ops)
    assert {name.removeprefix("numpy.") for name in dispatched - set(profile.ops)} == _QUERIES


def test_a_late_module_that_is_imported_first_is_hooked_without_a_wait_or_a_trace(record):
    code = """
import importlib.machinery, os, sys
clock, reads = os.times, []
os.times = lambda: reads.append(0) or clock()
sys.meta_path.insert(0, own := importlib.machinery.BuiltinImporter())
from numpy.fft import fft
assert sys.meta_path.pop(0) is own
fft([1, 2])
print(len(reads))
"""
    profile, stdout, _ = record(with_numpy(code))
    assert calls(profile) == {"numpy.fft.fft": 1} and int(stdout) < 20


def test_imports_start_no_warm_up_and_bring_no_noise(record):
    code = "import time, numpy.ma, numpy.random, numpy.polynomial; time.sleep(0.3); numpy.exp(1)"
    profile, _, stderr = record(with_numpy(code), "--warmup", "0.2")
    assert not profile.ops and "ended during the warm-up" in stderr


def test_a_program_that_runs_within_an_import_is_told_why_it_has_no_ops(record):
    profile, _, stderr = record(with_numpy("import numpy.ma"))
    assert not profile.ops and "imported numpy" in stderr and "while importing" in stderr


@pytest.mark.parametrize(
    ("sabotage", "warning", "expected"),
    [
        ("core.add = np.frompyfunc(max, 2, 1)", "numpy's ops are not recorded: the self-test", {}),
        ("np.__version__ = '3.0.0'", "inner loops are not timed", {"numpy.exp": 1}),
        # The layout of the other major version: a wrong guess must do no harm.
        (
            "np.__version__ = {'1': '2.0.0', '2': '1.26.0'}[np.__version__[0]]",
            "does not choose its loop in the known way",
            {"numpy.exp": 1},
        ),
    ],
)
def test_a_failed_self_test_is_told_and_the_program_runs_on(record, sabotage, warning, expected):
    code = f"""
import sys
watch = sys.__spec__._opprof_agent.module("agent")._import_watch
watch.uninstall()
import numpy as np
core = sys.modules.get("numpy._core._multiarray_umath") or np.core._multiarray_umath
{sabotage}
watch.install()
print(np.exp(0.0))
"""
    profile, stdout, stderr = record(with_numpy(code))
    assert stdout == "1.0\n" and warning in stderr and "docs/reference/frameworks.md" in stderr
    assert calls(profile) == expected
    assert all(op.compute_ns is None for op in profile.ops.values())


def test_a_module_that_only_has_the_name_is_left_alone(record, tmp_path):
    (tmp_path / "numpy.py").write_text("answer = 42")
    code = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); import numpy; print(numpy.answer)"
    _, stdout, stderr = record([sys.executable, "-c", code])
    assert stdout == "42\n" and "numpy's ops are not recorded" in stderr


@pytest.mark.parametrize("nested", [False, True])
def test_opprofs_own_use_of_numpy_is_not_recorded(snapshot, nested):
    with opprof.profile(nested=nested) as outer:
        with opprof.profile(nested=nested) as inner:
            np.exp(1.0)
            inner.result().save(snapshot)
        with opprof.op("reading"):
            op = opprof.load(snapshot).ops["numpy.exp"]
            assert op.p50_ns and inner.result().rows("thread") and inner.result().verdict
    assert calls(outer.result()) == {"numpy.exp": 1, "reading": 1}
    assert outer.result().ops["reading"].compute_ns is None
