"""From a program to the report, through the shipped collector. The GPU is simulated."""

import json

import numpy as np
import pytest

import opprof
from opprof.model.gpu import HOST
from tests.support.gpu.building import PRELUDE, environment
from tests.support.helpers import calls, cli, python, report_json, run


def launched(profile):
    """Calls and nanoseconds by op, range and name."""
    found = {}
    for process in profile.processes:
        for (work, origin, _), totals in process.gpu.totals.items():
            key = origin.op and origin.op.op.name, origin.range, work.name
            count, ns = found.get(key, (0, 0))
            found[key] = count + totals.whole.calls, ns + totals.whole.total_ns
    return found


@pytest.mark.parametrize("late", [0, 1])
def test_work_goes_to_its_op_and_range_whenever_it_arrives(simulate, snapshot, late):
    profile = simulate(
        """
        def serve():
            for _ in range(300):
                with opprof.op("other thread"):
                    cuda.launch("triton", by="cuLaunchKernel", ns=30, device=1, stream=20)
        with opprof.op("first"):
            cuda.init()
            cuda.launch("_Z4gemmIfEvPT_", ns=5)
        worker = threading.Thread(target=serve)
        worker.start()
        with opprof.range("decode"):
            for step in range(1000):
                with opprof.op("linear"):
                    cuda.call("cudaGetDevice")
                    cuda.launch("_Z4gemmIfEvPT_", ns=1000 + step, after_s=0.2 * (step == 500))
                    with opprof.range("bias"):
                        cuda.work(cuda.call("cudaMemsetAsync"), cuda.MEMSET, ns=7, bytes=64)
                if step % 100 == 0:
                    time.sleep(0.05)
            cuda.launch("outside", ns=11)
            with opprof.op("long"):
                cuda.launch("early", ns=13)
                time.sleep(0.4)
        worker.join()
        """,
        late=late,
    ).profile
    assert launched(profile) == {
        ("first", None, "void gemm<float>(float*)"): (1, 5),
        ("linear", "decode", "void gemm<float>(float*)"): (1000, 1_499_500),
        ("linear", "bias", "Memset"): (1000, 7000),
        ("other thread", None, "triton"): (300, 9000),
        (None, "decode", "outside"): (1, 11),
        ("long", "decode", "early"): (1, 13),
    }
    assert not profile.warnings
    report = report_json(snapshot)
    assert report["gpu"] == {
        "kernels": {"count": 1303, "total_ns": 1_508_529},
        "memcpys": {"count": 0, "total_ns": 0},
        "memsets": {"count": 1000, "total_ns": 7000},
        "streams": 2,
        "unattributed_ns": 11,
    }
    assert {op["name"]: op["gpu_ns"] for op in report["ops"]}["linear"] == 1_506_500
    [process] = profile.processes
    assert process.device_names == {0: "Simulated GPU A", 1: "Simulated GPU B"}
    names = {label.name for label in process.timeline.labels if label.kind == "call"}
    assert names == {"cudaLaunchKernel", "cuLaunchKernel", "cudaMemsetAsync"}
    events = process.gpu.events
    assert (events["start_ns"] - events["launch_ns"] >= 0).all()
    assert process.start_ns <= events["start_ns"].min() < events["start_ns"].max() < process.end_ns


def test_copies_graphs_and_allocations(simulate, snapshot):
    profile = simulate(
        """
        cuda.init()
        with opprof.op("to"):
            cuda.allocate(4096); cuda.allocate(99, is_pinned=True)
            cuda.copy("HtoD", 4096, device=1); cuda.copy("DtoH", 8)
            correlation = cuda.call("cudaMemcpyPeerAsync")
            cuda.work(correlation, cuda.PEER_COPY, bytes=512, device=1, source=1, destination=0)
        with opprof.range("tidy"):
            cuda.allocate(1024, is_free=True)
        with opprof.op("replay"):
            graph = cuda.call("cudaGraphLaunch")
        for node in range(3):
            cuda.work(graph, name=b"node", ns=10)
            time.sleep(0.2)
        cuda.work(graph, name=None, ns=1)
        """
    ).profile
    found = launched(profile)
    assert (
        found["replay", None, "node"] == (3, 30) and ("replay", None, "(unnamed kernel)") in found
    )
    gpu = profile.processes[0].gpu
    copies = {
        gpu.works[work].direction: rest
        for work, *rest in gpu.events[["work", "bytes", "source", "destination"]].tolist()
        if gpu.works[work].kind == "memcpy"
    }
    assert copies == {"HtoD": [4096, HOST, 1], "DtoH": [8, 0, HOST], "PtoP": [512, 1, 0]}
    node = gpu.events[gpu.events["bytes"] < 0][0]
    assert (node["grid"].tolist(), node["block"].tolist()) == ([4, 3, 2], [128, 2, 1])
    nothing = dict.fromkeys(("allocations", "allocated_bytes", "frees", "freed_bytes"), 0)
    assert report_json(snapshot)["gpu"]["allocations"] == [
        {"op": "to", "range": None, **nothing, "allocations": 1, "allocated_bytes": 4096},
        {"op": None, "range": "tidy", **nothing, "frees": 1, "freed_bytes": 1024},
    ]
    [net] = [each for each in profile.processes[0].counters if each.name == "Allocated, net"]
    assert net.values.tolist() == [4096, 3072]


def test_time_blocked_on_the_device_is_the_wait_phase(simulate):
    ops = simulate(
        """
        cuda.init()
        cuda.synchronize()
        with opprof.op("item"):
            cuda.copy("DtoH", 4, blocks_s=0.05)
            cuda.synchronize(0.05)
            time.sleep(0.03)
        with opprof.op("upload"):
            cuda.copy("HtoD", 4, blocks_s=0.01)
        with opprof.op("marked"), opprof.phase("compute"):
            cuda.synchronize()
        """
    ).profile.ops
    assert ops["item"].wait_ns >= 100e6 and ops["item"].other_ns >= 30e6
    assert ops["item"].wait_ns + ops["item"].other_ns == ops["item"].total_ns
    assert ops["upload"].wait_ns is None and ops["marked"].wait_ns is None


def test_which_copies_are_waits_and_that_a_free_is_none(simulate):
    ops = simulate(
        """
        cuda.init()
        for name in ("cudaMemcpy", "cudaMemcpy2D", "cudaMemcpyAsync"):
            for direction in ("HtoD", "DtoH", "DtoD", "Default"):
                with opprof.op(f"{name} {direction}"): cuda.call(name, 0.001, direction)
        with opprof.op("cudaFree"): cuda.call("cudaFree", 0.001)
        """
    ).profile.ops
    assert {name for name, op in ops.items() if op.wait_ns} == {
        *("cudaMemcpy HtoD", "cudaMemcpy DtoH", "cudaMemcpy2D HtoD", "cudaMemcpy2D DtoH"),
        "cudaMemcpyAsync DtoH",
    }


def test_a_program_with_no_op_at_all_and_odd_names(simulate, snapshot, tmp_path):
    name = "=k\\x1b[31m[/b]\\udcff\\n"
    recorded = simulate(f'cuda.init(); cuda.launch("{name}"); cuda.launch("x" * 100_000)')
    assert recorded.profile.gpu.kernels.calls == 2 and not recorded.profile.warnings
    assert max(len(each.work.name) for each in recorded.profile.kernels) == 16384
    table = cli("report", snapshot, "--by", "kernel").stdout
    assert "[/b]" in table and "\x1b" not in table
    assert cli("export", snapshot, "--format", "chrome", "-o", tmp_path / "out").returncode == 0
    events = json.loads((tmp_path / "out").read_text())["traceEvents"]
    assert sum(each["name"] == "thread_name" for each in events) == 2


def test_work_in_the_warm_up_is_left_out(simulate):
    profile = simulate(
        """
        cuda.init()
        for name in ("cold", "warm"):
            with opprof.op(name):
                cuda.launch(name)
            time.sleep(0.4)
        """,
        *("--warmup", 0.3),
    ).profile
    assert launched(profile) == {("warm", None, "warm"): (1, 1000)}


def test_no_gpu_keeps_cupti_unloaded(simulate):
    recorded = simulate(
        """
        cuda.init()
        with opprof.op("work"): cuda.launch("kernel")
        print("cupti" in open("/proc/self/maps").read(), os.environ.get("CUDA_INJECTION64_PATH"))
        """,
        "--no-gpu",
    )
    assert recorded.stdout == "False None\n" and recorded.profile.gpu is None
    assert "switched off" in recorded.profile.processes[0].why_no_gpu and not recorded.stderr


def test_nothing_starts_until_cuda_does(simulate):
    code = 'print("cupti" in open("/proc/self/maps").read(), len(os.listdir("/proc/self/task")))'
    assert simulate(code).stdout == "False 1\n"


def test_each_process_of_a_job_and_a_fork_after_cuda(simulate):
    profile = simulate(
        """
        def child(function):
            if not (pid := os.fork()):
                with opprof.op("child"): function()
                sys.exit()
            assert os.waitpid(pid, 0)[1] == 0
        child(lambda: (cuda.init(), cuda.launch("own")))
        cuda.init()
        with opprof.op("parent"): cuda.launch("before")
        child(lambda: None)
        with opprof.op("parent"): cuda.launch("after")
        """
    ).profile
    assert calls(profile) == {"child": 2, "parent": 2}
    assert {(each.op.name, each.work.name) for each in profile.kernels} == {
        *(("child", "own"), ("parent", "before"), ("parent", "after"))
    }


def test_a_stalled_viewer_loses_no_count(simulate):
    profile = simulate(
        """
        import ctypes, signal
        cuda.init()
        flood, names = cuda.cupti().fake_flood, (ctypes.c_char_p * 2)(b"even", b"odd")
        with opprof.op("before"): cuda.launch("seen")
        time.sleep(0.6)
        os.kill(os.getppid(), signal.SIGSTOP)
        with opprof.op("flood"): flood(400_000, names, 2)
        os.kill(os.getppid(), signal.SIGCONT)
        """
    ).profile
    assert (profile.gpu.kernels.calls, profile.gpu.kernels.total_ns) == (400_001, 40_001_000)
    unread = profile.gpu.unattributed_ns // 100
    assert 200_000 < unread < 400_000 and profile.gpu.streams <= 2
    assert any("were overwritten" in each for each in profile.warnings)
    assert profile.lost_events > 500_000


def test_a_lost_op_does_not_pass_its_work_to_the_one_around_it(simulate):
    profile = simulate(
        """
        import signal
        cuda.init()
        os.kill(os.getppid(), signal.SIGSTOP)
        with opprof.op("outer"):
            with opprof.op("inner"): cuda.launch("kernel")
            for _ in range(270_000):  # more than a ring holds
                with opprof.op("filler"): pass
        os.kill(os.getppid(), signal.SIGCONT)
        """
    ).profile
    assert launched(profile) == {(None, None, "kernel"): (1, 1000)}
    assert "ops around 1 calls into CUDA were overwritten" in profile.warnings[0]


def test_more_names_than_the_table_holds(simulate):
    profile = simulate('cuda.init()\nfor n in range(17_000): cuda.launch(f"k{n}")').profile
    assert profile.gpu.kernels.calls == 17_000 and profile.kernels[0].work.name == "(other kernels)"


def test_callbacks_need_no_gil_and_ignore_foreign_buffers(simulate):
    profile = simulate(
        """
        import ctypes
        cuda.init(); cuda.launch("ours")
        cuda.cupti(ctypes.PyDLL).fake_deliver_while_caller_waits()
        cuda.cupti().fake_deliver_foreign_buffer()
        """
    ).profile
    assert list(launched(profile)) == [(None, None, "ours")]


def test_work_behind_a_kernel_that_is_still_running_is_not_kept_back_for_long(simulate):
    profile = simulate(
        """
        cuda.init()
        for _ in range(200):
            cuda.launch("done", ns=10)
        cuda.launch("running", ns=10**12)
        time.sleep(0.6)
        os._exit(0)
        """
    ).profile
    assert 100 < profile.gpu.kernels.calls <= 200
    assert "ended abruptly" in profile.warnings[0]


def test_blocks_record_the_gpu_and_leave_cupti_idle(fakes, snapshot):
    code = """
cuda.init()
for count in (3, 5):
    cuda.launch("outside")
    with opprof.profile() as run:
        for _ in range(count):
            with opprof.op("work"): cuda.launch("inside")
        cuda.synchronize()
    print(run.result().ops["work"].gpu_ns, run.result().gpu.kernels.calls)
    assert not cuda.cupti().fake_is_tracing()
with opprof.profile() as unfinished:
    cuda.launch("done"); cuda.launch("running", ns=10**12)
assert unfinished.result().gpu.kernels.calls == 1
with opprof.profile(gpu=False) as without:
    cuda.launch("unseen")
assert without.result().gpu is None
run.result().save(sys.argv[1])
"""
    result = run(python(PRELUDE + code, snapshot), env=environment(fakes))
    assert (result.stdout, result.stderr) == ("3000 3\n5000 5\n", "")
    assert np.all(opprof.load(snapshot).processes[0].gpu.events["duration_ns"] == 1000)


def test_work_from_before_a_block_is_not_the_blocks_however_late_it_comes(simulate):
    recorded = simulate(
        """
        with opprof.profile(): cuda.init()
        with opprof.op("earlier"):
            cuda.launch("done")
            cuda.launch("running", ns=200_000_000)
        with opprof.profile() as run:
            with opprof.op("work"): cuda.launch("inside")
            cuda.synchronize(0.25)
        print(*(each.work.name for each in run.result().kernels))
        """
    )
    assert recorded.stdout == "inside\n"
    assert recorded.profile.gpu.kernels.calls == 3


def test_a_thread_for_each_request(simulate):
    profile = simulate(
        """
        def serve():
            with opprof.op("request"): cuda.launch("kernel")
        cuda.init()
        for _ in range(300):
            thread = threading.Thread(target=serve)
            thread.start(); thread.join()
        """
    ).profile
    assert launched(profile) == {("request", None, "kernel"): (300, 300_000)}
