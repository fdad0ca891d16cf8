"""Each thing that can go wrong has its own line, and the CPU side goes on. All simulated."""

import os
import sys
from types import SimpleNamespace

import pytest

from opprof.instrument.gpu_layout import GpuState
from opprof.sampler.gpu import notes
from tests.support.gpu.building import environment
from tests.support.helpers import calls, run

ONE_OP = """
cuda.init()
with opprof.op("work"): cuda.launch("kernel")
"""
MEMORY2 = 49


def assert_only_the_cpu(recorded, *words):
    profile = recorded.profile
    assert calls(profile) == {"work": 1} and profile.gpu is None
    [warning] = profile.warnings
    assert all(word in warning for word in words), warning
    assert warning == profile.processes[0].why_no_gpu and warning in recorded.stderr


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"cupti_version": 17}, ["API version 17", "CUDA 12 or 13"]),
        ({"cupti_version": 130000}, ["13.0.48 can crash", "nvidia-cuda-cupti>=13.0.85"]),
        ({"cupti_version": 140000}, ["API version 140000"]),
        ({"driver_version": 11080}, ["runs on CUDA 11"]),
        ({"driver_version": 12080}, ["libcupti.so.12 was not found", "opprof[cuda12]"]),
        ({"subscribe_error": 39}, ["another tool holds CUPTI", "Nsight"]),
        ({"subscribe_error": 15}, ["error 15, CUPTI_ERROR_NOT_INITIALIZED", "driver"]),
        ({"refused_kind": MEMORY2}, ["refuses to trace", "CUPTI_ERROR_NOT_COMPATIBLE"]),
    ],
)
def test_cupti_cannot_be_used(simulate, settings, words):
    assert_only_the_cpu(simulate(ONE_OP, **settings), *words)


def test_a_program_with_no_op_is_told_too(simulate):
    assert "another tool holds CUPTI" in simulate("cuda.init()", subscribe_error=39).stderr


def test_tracing_that_yields_nothing_is_not_an_idle_gpu(simulate):
    recorded = simulate('cuda.init()\nwith opprof.op("work"): cuda.call("cudaLaunchKernel")')
    assert_only_the_cpu(recorded, "has started CUDA", "no GPU work")


@pytest.mark.skipif(
    notes.has_driver() or os.path.exists("/proc/driver/nvidia"), reason="this machine has a driver"
)
def test_no_driver_is_a_warning_only_in_a_container_whose_host_has_one(record, monkeypatch):
    program = "import cupy, opprof\nwith opprof.op('work'): pass"
    recorded = record([sys.executable, "-c", program])
    assert not recorded.profile.warnings and not recorded.stderr
    assert "no NVIDIA driver" in recorded.profile.processes[0].why_no_gpu

    monkeypatch.setattr(notes, "_KERNEL_MODULE", "/proc")
    ring = SimpleNamespace(field=lambda _: GpuState.WAITING)
    reason, is_a_fault = notes.why_no_gpu(ring, [("lacks_driver", "cupy")], False)
    assert is_a_fault and "--gpus all" in reason
    assert not notes.why_no_gpu(ring, [], False)[1]


def test_dropped_untimed_and_unreadable_records_are_counted(simulate):
    profile = simulate(
        """
        cuda.init()
        cuda.launch("good")
        cuda.launch("untimed", start_ns=0, end_ns=0)
        cuda.launch("backwards", ns=-5)
        cuda.cupti().fake_drop_records(1234)
        time.sleep(0.3)
        cuda.cupti().fake_write_invalid_record()
        time.sleep(0.3)
        cuda.launch("unfinished", ns=10**12)
        """
    ).profile
    assert [each.work.name for each in profile.kernels] == ["good"]
    said = "\n".join(profile.warnings)
    assert "1,234 GPU records were dropped" in said and "3 kernels, copies or memsets came" in said
    assert "1 of CUPTI's buffers" in said
    assert {each.reason for each in profile.processes[0].timeline.missing} == {"lost"}


def test_a_tool_that_starts_cuda_from_within_cupti_is_left_alone(simulate):
    code = f"tool = cuda.Tool(); tool.do('subscribe register enable')\n{ONE_OP}"
    recorded = simulate(f"{code}print(tool.count_kernels())", cupti_starts_cuda=1)
    assert_only_the_cpu(recorded, "another tool holds CUPTI")
    assert recorded.stdout == "1\n"


def test_a_tool_that_takes_the_records_unannounced_is_noticed_and_not_switched_off(simulate):
    recorded = simulate(
        """
        from ctypes import *
        # Looked up before the hooks are in.
        cupti, memory = cuda.cupti(), create_string_buffer(1 << 20)
        register = cupti.cuptiActivityRegisterCallbacks
        @CFUNCTYPE(None, POINTER(c_size_t), POINTER(c_size_t), c_void_p)
        def requested(buffer, size, most): buffer[0], size[0] = addressof(memory), len(memory)
        completed = CFUNCTYPE(None)(lambda: None)
        cuda.init(); cuda.launch("ours"); time.sleep(0.3)
        register(requested, completed)
        for _ in range(45): cuda.synchronize(0.1)
        sys.__spec__._opprof_agent.module("_native").cuda.stop_collector()
        print(cupti.fake_is_tracing(), flush=True)
        os._exit(0)
        """
    )
    assert recorded.stdout == "1\n"
    assert any("delivered nothing for a while" in each for each in recorded.profile.warnings)


def test_another_tools_injection_is_kept_and_cuda_is_found_without_it(simulate):
    code = """
        if len(sys.argv) == 1:  # the agent must find the driver as it starts
            again = [*sys.orig_argv, "again"]
            os.execve(sys.executable, again, os.environ | {"LD_PRELOAD": cuda.driver._name})
        print(os.environ["CUDA_INJECTION64_PATH"])
        cuda.work(1, name=b"early"); cuda.init()  # in this order, a context is there from the start
        while "cupti" not in open("/proc/self/maps").read(): time.sleep(0.05)
        time.sleep(2)
        cuda.launch("late")
    """
    recorded = simulate(code, env={"CUDA_INJECTION64_PATH": "/their/tool.so"})
    assert recorded.stdout == "/their/tool.so\n"
    assert "late" in [each.work.name for each in recorded.profile.kernels]
    assert any("before CUPTI was ready" in each for each in recorded.profile.warnings)


def test_the_injection_does_nothing_in_a_process_without_the_agent(simulate):
    code = """
        import subprocess
        child = "import ctypes; print(ctypes.CDLL(%r).cuInit(0))" % cuda.driver._name
        subprocess.run([sys.executable, "-I", "-c", child], check=True)
    """
    assert simulate(code).stdout == "0\n"


@pytest.mark.parametrize(
    ("settings", "lines"),
    [
        ({"gpm": 1}, ["ok GPU CUPTI reports work on Simulated GPU A", "From NVML GPM: SM"]),
        ({"sampling_error": 0}, ["From NVML utilisation: GPU busy"]),
        ({"subscribe_error": 39}, ["FAIL GPU GPU work is not recorded: another tool"]),
    ],
)
def test_doctor(fakes, settings, lines):
    code = (
        "from opprof.cli.commands.doctor.gpu import gpu_of_this_machine\n"
        "print(*(part for each in gpu_of_this_machine() for part in each if part))"
    )
    added = environment(fakes, **settings) | {"LD_PRELOAD": str(fakes / "libcuda.so.1")}
    said = run([sys.executable, "-c", code], env=added).stdout
    assert all(line in said for line in lines), said
