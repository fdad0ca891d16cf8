"""Checks the NumPy of the Python that the argument names. Exits with 1 if a check fails."""

import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import opprof

_FIND_TESTS = """
import pathlib, platform, numpy
print(f"NumPy {numpy.__version__} on Python {platform.python_version()}")
for name in ("test_ufunc.py", "test_umath.py"):
    print(*pathlib.Path(numpy.__file__).parent.glob(f"*core/tests/{name}"))
"""
_MODES = {"opprof": [], "opprof --nested": ["--nested"]}
_ADAPTER_TESTS = [
    "tests/integration/adapters/test_numpy.py",
    "tests/integration/attach/test_numpy.py",
]


def main(python: str) -> int:
    title, *files = _output([python, "-c", _FIND_TESTS]).splitlines()
    print(title, flush=True)
    with tempfile.TemporaryDirectory() as folder:
        agrees = _own_tests_agree(python, files, Path(folder))
        agrees &= _other_libraries_agree(python, Path(folder))
    environment = os.environ | {"OPPROF_TEST_NUMPY_PYTHON": python}
    tests = subprocess.run([sys.executable, "-m", "pytest", "-q", *_ADAPTER_TESTS], env=environment)
    return int(not agrees or tests.returncode != 0)


def _own_tests_agree(python: str, files: list[str], folder: Path) -> bool:
    # Under .venv, pytest would find and use opprof's own settings.
    options = ["-c", os.devnull, "--rootdir=.", "-p", "no:cacheprovider", "--junitxml=results.xml"]
    command = [python, "-m", "pytest", *options, *files]
    expected = _outcomes(command, folder)
    print(f"  without opprof: {dict(Counter(expected.values()))}", flush=True)
    agrees = "passed" in expected.values()
    for mode, flags in _MODES.items():
        found = _outcomes([*_recorder(folder), *flags, "--", *command], folder)
        differing = [test for test in expected | found if expected.get(test) != found.get(test)]
        calls = _calls_recorded(folder)
        print(f"  {mode}: {len(differing)} differ, with {calls:,} calls recorded", flush=True)
        for test in differing:
            print(f"    {test}: {expected.get(test)}, but now {found.get(test)}")
        agrees &= calls > 0 and not differing
    return agrees


def _outcomes(command: list[str], folder: Path) -> dict[str, str]:
    results = folder / "results.xml"
    results.unlink(missing_ok=True)
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if not results.exists():
        sys.exit(f"pytest ended with status {run.returncode}:\n{run.stdout}{run.stderr}")
    return {
        f"{test.get('classname')}::{test.get('name')}": " ".join(part.tag for part in test)
        or "passed"
        for test in ElementTree.parse(results).iter("testcase")
    }


def _other_libraries_agree(python: str, folder: Path) -> bool:
    command = [python, str(Path(__file__).with_name("other_libraries.py"))]
    expected, found = _output(command), _output([*_recorder(folder), "--", *command])
    names = ", ".join(line.split()[0] for line in expected.splitlines()) or "none is installed"
    print(f"  other libraries ({names}): {'the same' if found == expected else 'DIFFERENT'}")
    if found != expected:
        print(f"without opprof:\n{expected}with it:\n{found}")
    return found == expected


def _recorder(folder: Path) -> list[str]:
    return [sys.executable, "-m", "opprof", "record", "-o", str(folder / "run.opprof")]


def _calls_recorded(folder: Path) -> int:
    return sum(op.calls for op in opprof.load(folder / "run.opprof").ops.values())


def _output(command: list[str]) -> str:
    run = subprocess.run(command, capture_output=True, text=True)
    if run.returncode != 0:
        sys.exit(run.stderr)
    return run.stdout


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
