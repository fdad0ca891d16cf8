"""opprof pauses for any other user of CUPTI, and resumes. All simulated."""

import shutil

import pytest

from tests.support.gpu.building import IN_A_WHEEL, PRELUDE, WHEEL, environment
from tests.support.helpers import calls, python, run

# Each tool's library, and the calls with which it starts and stops, in the order of its source.
TOOLS = {
    "torch, staying subscribed": ("libkineto.so", "subscribe set_clock register enable", "disable"),
    "torch, not subscribing": ("libkineto.so", "set_clock register enable", "disable"),
    "JAX": ("libproton.so", "subscribe register enable", "unsubscribe disable finalise"),
}
IN_TURNS = """
tool = cuda.Tool({!r})
cuda.init()
with opprof.op("before"): cuda.launch("first")
time.sleep(0.01)
tool.do({!r})
for _ in range(3):
    with opprof.op("during"): cuda.launch("theirs")
print(tool.count_kernels())
tool.do({!r})
cuda.wait_for_tracing()
with opprof.op("after"):
    cuda.launch("second", ns=3_000_000)
    cuda.synchronize(0.01)
"""


def assert_both_got_theirs(recorded):
    profile = recorded.profile
    assert recorded.stdout == "3\n" and calls(profile) == {"before": 1, "during": 3, "after": 1}
    assert profile.ops["before"].gpu_ns == 1000 and profile.ops["during"].gpu_ns is None
    assert profile.ops["after"].gpu_ns == pytest.approx(3_000_000, rel=1e-3)
    [process] = profile.processes
    first, second = sorted(process.gpu.events["start_ns"])
    [(since_ns, until_ns)] = process.gpu_unobserved
    assert first < since_ns < first + 500e6 and until_ns == second
    assert any("another profiler in the program" in each for each in profile.warnings)


@pytest.mark.parametrize("name", TOOLS)
def test_a_tool_gets_all_its_records_and_opprof_the_rest(simulate, fakes, name):
    recorded = simulate(
        IN_TURNS.format(*TOOLS[name]),
        env={"TOOLS_CUPTI": str(fakes / IN_A_WHEEL)},
        tool_synchronises=1,
    )
    assert_both_got_theirs(recorded)
    lacks_waits = "staying subscribed" in name
    assert (recorded.profile.ops["after"].wait_ns is None) == lacks_waits
    assert any("`wait`" in each for each in recorded.profile.warnings) == lacks_waits


def test_proton_with_a_copy_of_its_own(simulate, fakes, tmp_path):
    copy = shutil.copy(fakes / IN_A_WHEEL, tmp_path / "libcupti.so")
    (tmp_path / "triton").mkdir()
    (tmp_path / "triton/__init__.py").touch()
    (tmp_path / "triton/profiler.py").write_text(
        "import __main__; __main__.cuda.Tool('libproton.so')"
    )
    words = "libproton.so", "subscribe register enable", "disable unsubscribe finalise"
    code = f"sys.path.append({str(tmp_path)!r}); import triton.profiler{IN_TURNS.format(*words)}"
    assert_both_got_theirs(simulate(code, env={"TOOLS_CUPTI": str(copy)}, tool_synchronises=1))


def test_proton_does_not_get_cupti_finalised_during_a_capture(simulate, fakes, tmp_path):
    copy = shutil.copy(fakes / IN_A_WHEEL, tmp_path / "libcupti.so")
    code = """
        tool = cuda.Tool("libproton.so")
        cuda.init(); cuda.launch("kernel")
        with cuda.capturing():
            cuda.driver.cuThreadExchangeStreamCaptureMode(cuda.ctypes.byref(cuda.ctypes.c_int(2)))
            print(tool._library.tool_subscribe(), cuda.driver.fake_is_attached())
    """
    assert simulate(code, env={"TOOLS_CUPTI": str(copy)}).stdout == "39 1\n"


def test_a_library_that_subscribes_in_its_constructor(simulate):
    code = """
        cuda.init(); cuda.launch("kernel"); time.sleep(0.01)
        cuda.wait_for_tracing()  # after which the fake itself needs the loader no more
        cuda.Tool("libeager_tool.so").do("unsubscribe")
    """
    assert simulate(code).profile.gpu.kernels.calls == 1


@pytest.mark.parametrize("uses_cuda", [False, True])
def test_the_hook_on_dlsym_is_removed_once_opprof_is_done_with_cupti(fakes, uses_cuda):
    """The hook shows by hooking a further copy of libcupti as ctypes looks a function up."""
    code = f"""
import ctypes, shutil, tempfile
def is_followed():
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copy(cuda.FOLDER + "/{IN_A_WHEEL}", folder + "/libcupti.so")
        address = ctypes.cast(ctypes.CDLL(copy).cuptiSubscribe, ctypes.c_void_p).value
    spans = (line.split()[0].split("-") for line in open("/proc/self/maps") if folder in line)
    return not any(int(start, 16) <= address < int(end, 16) for start, end in spans)
with opprof.profile():
    if {uses_cuda}: cuda.init(); cuda.cupti(); cuda.wait_for_tracing()
    print(is_followed())
if {uses_cuda}: time.sleep(1.1); cuda.synchronize_device()
print(is_followed())
"""
    result = run(python(PRELUDE + code), env=environment(fakes))
    assert (result.stdout, result.stderr) == ("True\nFalse\n", "")


def test_the_sum_of_allocations_does_not_go_on_after_a_pause(simulate):
    code = """
        tool = cuda.Tool()
        cuda.init(); cuda.allocate(100); cuda.launch("kernel")
        tool.do("register enable"); cuda.allocate(20); tool.do("disable")
        cuda.wait_for_tracing()
        cuda.allocate(3)
    """
    [process] = simulate(code).profile.processes
    sums = [each.values.tolist() for each in process.counters if each.name == "Allocated, net"]
    assert sums in ([[100]], []), "103 would be wrong"


def test_a_tool_that_uses_ctypes(simulate):
    code = """
        from ctypes import *
        cuda.init()
        handle, callback = c_void_p(), CFUNCTYPE(None)(lambda: None)
        print(cuda.cupti().cuptiSubscribe(byref(handle), callback, None))
    """
    assert simulate(code).stdout == "0\n"


def test_a_tool_that_registers_once_and_flushes_late_loses_nothing(simulate):
    code = """
        tool = cuda.Tool()
        cuda.init()
        tool.do("register enable"); cuda.launch("theirs"); tool.do("disable")
        cuda.wait_for_tracing()
        cuda.launch("ours"); time.sleep(0.01)
        tool.do("enable"); cuda.launch("theirs")
        print(tool.count_kernels())
    """
    recorded = simulate(code)
    assert recorded.stdout == "2\n"
    assert [each.work.name for each in recorded.profile.kernels] == ["ours"]


def test_addresses_that_a_tool_looked_up_before_opprof_came(fakes):
    code = """
tool = cuda.Tool("libproton.so")
cuda.init()
tool.do("subscribe register enable disable unsubscribe")
with opprof.profile():
    tool.do("subscribe register enable")
    cuda.launch("theirs")
    print(tool.count_kernels())
"""
    added = environment(fakes) | {"TOOLS_CUPTI": str(fakes / IN_A_WHEEL)}
    result = run(python(PRELUDE + code), env=added)
    assert (result.stdout, result.stderr) == ("1\n", "")


@pytest.mark.parametrize("is_running", [False, True])
def test_torchs_profiler_from_before_opprof_came(fakes, is_running):
    code = f"""
import ctypes, types
ctypes.CDLL(cuda.FOLDER + "/libc10_cuda.so")
sys.modules["torch.autograd.profiler"] = types.SimpleNamespace(_is_profiler_enabled={is_running})
tool = cuda.Tool()
cuda.init()
tool.do("subscribe set_clock register enable" + " disable" * (not {is_running}))
with opprof.profile() as run:
    if {is_running}:
        cuda.launch("theirs")
        assert tool.count_kernels() == 1
        tool.do("disable")
        cuda.wait_for_tracing()
    with opprof.op("work"): cuda.launch("ours")
    time.sleep(0.01)
print(*((each.op.name, each.work.name) for each in run.result().kernels))
"""
    result = run(python(PRELUDE + code), env=environment(fakes))
    assert (result.stdout, result.stderr) == ("('work', 'ours')\n", "")


def test_torchs_profiler_is_known_to_run_in_its_warm_up_too():
    import torch.profiler

    from opprof.instrument.features.gpu import is_torch_profiling

    schedule = torch.profiler.schedule(wait=1, warmup=1, active=1, repeat=1)
    seen = []
    with torch.profiler.profile(schedule=schedule) as profiler:
        for _ in range(4):
            seen.append(is_torch_profiling())
            profiler.step()
    assert seen == [False, True, True, False]


def test_the_real_library_takes_the_hooks():
    code = f"""
import ctypes
from opprof.instrument import _native
def look_up():
    return ctypes.CDLL("{WHEEL}/lib/libcupti.so.13").cuptiActivityRegisterTimestampCallback
original = look_up()
_native.cuda.hook_cupti()
hooked = look_up()
assert bytes(hooked) != bytes(original)
assert hooked(None) == original(None) != 0
"""
    result = run(python(code))
    assert (result.returncode, result.stderr) == (0, "")
