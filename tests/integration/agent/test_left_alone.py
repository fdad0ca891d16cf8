"""The program's signals, imports, tracers and address space stay its own."""

import json
import shutil
import sys

import pytest

from tests.support.helpers import PROGRAMS, ROOT, calls, find_python, program_command, python, run

VERSIONS = ["3.10", "3.11", "3.12", "3.13", "3.14", "3.15"]


def signal_case(version, *arguments):
    return [find_python(version), "-W", "ignore", PROGRAMS / "signal_cases.py", *arguments]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_handlers_exception_is_raised_from_the_import_that_is_being_hooked(
    record, tmp_path, version
):
    (tmp_path / "torch.py").write_text("")
    assert record(signal_case(version, "import_", tmp_path)).stdout == "raised []\n"


@pytest.mark.parametrize("version", VERSIONS)
def test_a_signal_during_a_fork_is_raised_and_later_forks_work(record, version):
    assert record(signal_case(version, "fork")).stdout == "('raised', 'works') []\n"


@pytest.mark.parametrize("version", VERSIONS)
def test_a_worker_that_is_terminated_as_it_starts_ends(record, version):
    assert record(signal_case(version, "child")).stdout == "ended []\n"


def test_a_block_that_is_interrupted_as_it_begins_takes_the_hooks_out():
    assert run(program_command("signal_cases", "block")).stdout == "(True, ()) []\n"


def test_so_does_one_that_is_interrupted_in_its_last_op():
    assert run(program_command("signal_cases", "end_of_block")).stdout == "True []\n"


def test_a_child_with_no_descriptor_to_spare_is_counted_as_lost(record):
    code = """
import numpy, os, resource
resource.setrlimit(resource.RLIMIT_NOFILE, (16, 16))
while os.open("/dev/null", os.O_RDONLY) < 15: pass
numpy.negative(1)
if os.fork() == 0:
    numpy.negative(1)
    os._exit(0)
os.wait()
"""
    profile = record(python(code)).profile
    assert calls(profile) == {"numpy.negative": 1}
    [warning] = (each for each in profile.warnings if "1 forked" in each)
    assert "ulimit -n" in warning and profile.complete is False


def test_each_generation_of_forks_is_recorded_once(record):
    code = """
import opprof, os
for generation in range(4):
    with opprof.op("work"): pass
    if os.fork():
        os.wait()
        break
os._exit(0)
"""
    profile = record(python(code)).profile
    assert calls(profile) == {"work": 4} and not profile.warnings


@pytest.mark.parametrize(
    "body", ["warnings.warn('old', DeprecationWarning, stacklevel=2)", "1 / 0"]
)
def test_a_frameworks_warnings_and_errors_read_as_without_opprof(record, tmp_path, body):
    (tmp_path / "cupy.py").write_text(f"import warnings\n{body}")
    (tmp_path / "main.py").write_text("import cupy")
    command = [sys.executable, tmp_path / "main.py"]
    plain = run(command)
    assert "main.py" in plain.stderr
    assert record(command, status=plain.returncode).stderr.startswith(plain.stderr)


def test_specs_loaders_and_finders_are_untouched(record):
    code = """
import importlib.util, pickle, resource, sys
spec = importlib.util.find_spec("numpy")
print(vars(spec.loader), len(pickle.dumps(spec)), [type(each) for each in sys.meta_path])
for function in (spec.loader.exec_module, resource.setrlimit):
    print(pickle.loads(pickle.dumps(function)).__name__)
"""
    assert record(python(code)).stdout == run(python(code)).stdout != ""


def test_a_lazy_framework_is_hooked_when_it_loads_and_not_before(record):
    code = """
import importlib.util, sys
spec = importlib.util.find_spec("numpy")
spec.loader = importlib.util.LazyLoader(spec.loader)
sys.modules["numpy"] = numpy = importlib.util.module_from_spec(spec)
spec.loader.exec_module(numpy)
print("numpy.linalg" in sys.modules)
numpy.negative(1)
"""
    profile, stdout, _ = record(python(code))
    assert stdout == "False\n" and calls(profile) == {"numpy.negative": 1}


@pytest.mark.parametrize("framework", ["numpy", "onnxruntime", "torch"])
def test_hooking_a_framework_imports_nothing(record, framework):
    listing = python(f"import sys, {framework}; print(sorted(sys.modules))")
    profile, stdout, _ = record(listing, "--sites", "--shapes", "--memory")
    assert stdout == run(listing).stdout
    assert not [each for each in profile.warnings if "not recorded" in each]


@pytest.mark.parametrize("version", VERSIONS)
def test_tracers_see_none_of_the_agents_code(record, tmp_path, version):
    (tmp_path / "torch.py").write_text("")
    code = """
import os, sys
files = set()
def note(frame, *_): files.add(frame.f_code.co_filename)
sys.settrace(note), sys.setprofile(note)
import torch
os.wait() if os.fork() else os._exit(0)
print([each for each in files if "<opprof" in each], any("torch.py" in each for each in files))
"""
    assert record([find_python(version), "-c", code], cwd=tmp_path).stdout == "[] True\n"


def test_coverage_reports_only_the_programs_files(record, tmp_path):
    """Outside the program's environment, opprof's files would count as the program's own."""
    shutil.copytree(
        ROOT / "instrument", tmp_path / "agent", ignore=shutil.ignore_patterns("native")
    )
    (tmp_path / "x.py").write_text("import numpy\nnumpy.negative(1)\n")
    coverage = [sys.executable, "-m", "coverage"]
    elsewhere = ["env", f"PYTHONPATH={tmp_path}/agent/boot"]
    profile = record([*elsewhere, *coverage, "run", "x.py"], "--sites", cwd=tmp_path).profile
    assert calls(profile) == {"numpy.negative": 1}
    report = json.loads(run([*coverage, "json", "-q", "-o", "-"], cwd=tmp_path).stdout)
    assert list(report["files"]) == ["x.py"] and report["totals"]["percent_covered"] == 100


UNDER_A_LIMIT = ["sh", "-c", 'ulimit -v 900000; exec "$@"', "sh"]


@pytest.mark.parametrize("flag", ["-v", "-d"])
def test_a_program_that_fits_under_its_limit_on_memory_still_fits(record, flag):
    code = "import mmap; mmap.mmap(-1, 858 << 20, flags=mmap.MAP_PRIVATE); print('ok')"
    limited = ["sh", "-c", f'ulimit {flag} 900000; exec "$@"', "sh"]
    profile, stdout, _ = record([*limited, *python(code)])
    assert stdout == "ok\n" and "OPPROF_IGNORE_ULIMIT=1" in profile.warnings[0]


def test_it_is_recorded_on_request(record):
    command = [*UNDER_A_LIMIT, *program_command("describe_self")]
    assert calls(record(command, env={"OPPROF_IGNORE_ULIMIT": "1"}).profile) == {"ran": 1}


def test_a_program_that_limits_itself_gets_the_address_space_back(record):
    code = """
import mmap, opprof, resource
with opprof.op("before"): pass
with opprof.range("open"), opprof.op("open"):
    resource.setrlimit(resource.RLIMIT_AS, (900 << 20, 900 << 20))
with opprof.op("after"): mmap.mmap(-1, 830 << 20)
print("ok")
"""
    profile, stdout, _ = record(python(code))
    assert stdout == "ok\n" and calls(profile) == {"before": 1}
    assert "limited its address space" in profile.warnings[0]


def test_torch_has_no_callback_of_ours_while_it_is_destroyed_under_a_daemon_thread(
    record, tmp_path
):
    """A thread that was in one would call a kernel that has gone meanwhile, and die of SIGSEGV."""
    probe = tmp_path / "probe.so"
    assert (
        run(["g++", "-shared", "-fPIC", PROGRAMS / "exit_probe.cpp", "-o", probe]).returncode == 0
    )
    code = """
import ctypes, sys, threading, time, torch
has_callbacks = ctypes.CDLL(torch._C.__file__)["_ZN2at18hasGlobalCallbacksEv"]
has_callbacks.restype = ctypes.c_bool
has_run = threading.Event()
threading.Thread(target=lambda: (torch.ones(1), has_run.set(), time.sleep(60)), daemon=True).start()
has_run.wait()
print(int(has_callbacks()), flush=True)
ctypes.CDLL(sys.argv[1]).print_at_exit(has_callbacks)
"""
    profile, stdout, _ = record(python(code, probe))
    assert stdout == "1\n0\n" and calls(profile) == {"aten::ones": 1}
