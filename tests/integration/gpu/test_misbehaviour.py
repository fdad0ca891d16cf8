"""What CUPTI's headers, release notes and users say that it does wrong. All simulated."""

import pytest

import opprof
from opprof.analysis.gpu.activity import device_activities
from opprof.analysis.verdict.judge import judge
from tests.support.gpu.building import PRELUDE, environment
from tests.support.helpers import python, run, wait_for

# The GPU always has the next kernel in its queue.
BUSY = """
def keep_busy(count, ns=50_000_000):
    ends_ns = time.monotonic_ns()
    for _ in range(count):
        with opprof.op("step"):
            cuda.launch("long", start_ns=ends_ns, ns=ns)
            ends_ns += ns
            time.sleep(max(ends_ns - 0.9 * ns - time.monotonic_ns(), 0) / 1e9)
cuda.init()
"""
# On a busy machine a kernel can be launched after the time that it is given as its start.
LATE_LAUNCH_NS = 100_000_000


def idle_ns(process):
    """After the first kernel."""
    [activity] = device_activities(process)
    return activity.usage(process.gpu.events["start_ns"].min(), process.end_ns).idle_ns


def output_of(code, fakes, **settings):
    result = run(python(PRELUDE + code), env=environment(fakes, **settings))
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


@pytest.mark.parametrize("keeps_default_clock", [0, 1])
@pytest.mark.parametrize("earlier", ["", "set_clock"])
def test_kernels_are_on_the_programs_clock(fakes, earlier, keeps_default_clock):
    code = f"""
cuda.init()
cuda.Tool().do("{earlier}")
for _ in range(3):
    with opprof.profile() as run:
        with opprof.op("work"): cuda.launch("kernel", start_ns=(at_ns := time.monotonic_ns()))
        time.sleep(0.01)
    [event] = run.result().processes[0].gpu.events
    assert abs(event["start_ns"] - at_ns) < 20_000, event["start_ns"] - at_ns
    assert abs(run.result().ops["work"].gpu_ns - 1000) < 5
"""
    output_of(code, fakes, keeps_default_clock=keeps_default_clock)


def test_work_with_a_far_off_time_or_none_is_counted_and_leaves_idle_time_unknown(simulate):
    profile = simulate(
        """
        cuda.init()
        with opprof.op("work"):
            cuda.launch("good")
            cuda.launch("no device buffer was left", start_ns=0, end_ns=0)
            cuda.launch("stale", start_ns=1, end_ns=2)
            time.sleep(0.4)
        """
    ).profile
    assert [each.work.name for each in profile.kernels] == ["good"]
    assert "2 kernels, copies or memsets came without a valid time" in profile.warnings[0]
    assert profile.processes[0].gpu_is_partial and judge(profile.processes).kind == "unknown"


@pytest.mark.parametrize(
    ("version", "cause"), [(130001, "no memory for a device buffer"), (18, "INVALID_OPERATION")]
)
def test_cupti_that_finalises_itself_leaves_no_idle_gpu(simulate, version, cause):
    code = f"{BUSY}keep_busy(30, ns=10**7); cuda.cupti().fake_fail(); keep_busy(20)"
    profile = simulate(code, cupti_version=version).profile
    [warning] = profile.warnings
    assert "CUPTI shut down" in warning and cause in warning
    assert idle_ns(profile.processes[0]) < LATE_LAUNCH_NS
    assert judge(profile.processes).kind == "unknown"


def test_withheld_work_is_not_idle_time_in_a_periodic_snapshot(
    start_recording, fakes, snapshot, monkeypatch
):
    for name, value in environment(fakes).items():
        monkeypatch.setenv(name, value)
    start_recording(python(f"{PRELUDE}{BUSY}keep_busy(1000)"))
    wait_for(lambda: snapshot.exists() and opprof.load(snapshot).gpu)
    [process] = opprof.load(snapshot).processes
    assert idle_ns(process) < LATE_LAUNCH_NS and not process.timeline.missing
    assert judge([process]).kind in ("gpu", "unknown")


def test_few_slow_kernels_are_kept_back(simulate):
    profile = simulate(f"{BUSY}keep_busy(20); time.sleep(0.3); keep_busy(15); os._exit(0)").profile
    assert profile.gpu.kernels.calls >= 20 + 4


def test_a_gpu_that_is_really_idle_is_known_to_be(simulate):
    profile = simulate(f"{BUSY}keep_busy(1); time.sleep(1.5); os._exit(0)").profile
    assert idle_ns(profile.processes[0]) > 0.5e9


def test_a_gpu_that_cannot_be_traced_gives_no_verdict(simulate):
    profile = simulate(f"{BUSY}keep_busy(10)", subscribe_error=39).profile
    assert judge(profile.processes).text.startswith("No verdict")


@pytest.mark.parametrize(("version", "later"), [(130001, "0 1000 True"), (130101, "2000 0 False")])
def test_a_graph_never_goes_to_a_wrong_op_in_a_later_session(fakes, version, later):
    code = """
cuda.init()
for _ in range(2):
    with opprof.profile() as run:
        with opprof.op("plain"): cuda.launch("kernel")
        with opprof.op("replay"): cuda.replay("node", "node")
        time.sleep(0.01)
    found = run.result()
    assert found.ops["plain"].gpu_ns == 1000 and found.gpu.total_ns == 3000
    is_warned = "CUDA graphs" in str(found.warnings)
    print(found.ops["replay"].gpu_ns, found.gpu.unattributed_ns // 2, is_warned)
"""
    assert output_of(code, fakes, cupti_version=version) == f"2000 0 False\n{later}\n"


@pytest.mark.parametrize(
    ("before", "after", "stays"),
    [
        ("", "", 0),
        ("os.environ['FAKE_CUPTI_VERSION'] = '23'", "", 1),
        ("os.environ['TEARDOWN_CUPTI'] = '0'", "", 1),
        ("", "os.environ['TEARDOWN_CUPTI'] = '0'", 1),
        ("", "cuda.Tool().do('subscribe register enable')", 1),
        ("cuda.launch('elsewhere', device=1)", "", 1),
        ("", "cuda.launch('elsewhere', device=1)", 1),
    ],
)
def test_leaving_finalises_cupti_where_that_is_safe(fakes, before, after, stays):
    code = f"""
cuda.init()
{before}
with opprof.profile(): cuda.launch("kernel")
{after}
time.sleep(1.1)
cuda.synchronize_device()
print(cuda.driver.fake_is_attached())
"""
    assert output_of(code, fakes) == f"{stays}\n"


def test_cupti_is_not_finalised_while_another_thread_captures(fakes):
    code = """
def synchronize_on_another_thread():
    for function in (cuda.synchronize, cuda.synchronize_device):
        thread = threading.Thread(target=function)
        thread.start()
        thread.join()
    print(cuda.driver.fake_is_attached())
cuda.init(); cuda.launch("kernel")
with cuda.capturing():  # whose start opprof does not see
    with opprof.profile(): cuda.launch("kernel")
    time.sleep(1.1)
    synchronize_on_another_thread()
with cuda.capturing(): synchronize_on_another_thread()
synchronize_on_another_thread()
"""
    assert output_of(code, fakes).split() == ["1", "1", "0"]


def test_a_graph_whose_capture_was_seen_needs_no_warning_in_a_later_session(fakes):
    code = """
from tests.support.gpu.graphs import Graph
cuda.init()
for _ in range(2):
    with opprof.profile() as run:
        graph = Graph()
        with opprof.op("captured"): graph.add("kernel", 5000)
        graph.instantiate()
        for _ in range(5): graph.replay()
        time.sleep(0.02)
    found = run.result()
    print(found.ops["captured"].gpu_ns, found.ops["graph replay"].calls, len(found.warnings))
"""
    assert output_of(code, fakes, cupti_version=130001) == "25000 5 0\n" * 2


def test_starting_and_stopping_ruin_no_capture(fakes):
    code = """
cuda.init()
cuda.driver.fake_set_capturing(True)
with opprof.profile() as run:
    cuda.launch("kernel"); time.sleep(0.01)
    run.result()
print(run.result().gpu.kernels.calls, cuda.driver.fake_capture_mode())
"""
    assert output_of(code, fakes) == "1 0\n"


def test_a_cupti_that_traces_every_call_gives_the_same_timeline(simulate):
    code = 'cuda.init(); cuda.call("cudaGetDevice"); cuda.launch("kernel")'
    [process] = simulate(code, cupti_version=22).profile.processes
    assert [each.name for each in process.timeline.labels if each.kind == "call"] == [
        "cudaLaunchKernel"
    ]
