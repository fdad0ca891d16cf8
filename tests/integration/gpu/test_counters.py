"""The real CUPTI configures the metrics. Their values are simulated."""

import pytest

WORK = """
cuda.init()
with opprof.op("work"): cuda.launch("kernel", device={device})
segment = sys.__spec__._opprof_agent.module("_native").active_segment()
while b"device=" not in bytes(segment[:1 << 15]): time.sleep(0.02)
sys.__spec__._opprof_agent.module("agent").flush()  # which waits until the sampling has started
time.sleep(1.5)
print(cuda.cupti().fake_holds_counters(), "nvperf" in open("/proc/self/maps").read())
"""


def percentages(profile):
    return {
        (each.source, each.device, each.name): set(each.values.tolist())
        for each in profile.processes[0].counters
        if each.unit == "%"
    }


def test_by_default_nothing_locks_the_clocks_or_loads_the_counters_library(simulate):
    recorded = simulate(WORK.format(device=0), sampling_error=0, gpm=1)
    assert recorded.stdout == "0 False\n" and not recorded.profile.warnings
    assert {source for source, _, _ in percentages(recorded.profile)} == {"NVML GPM"}


def test_a_sample_with_an_odd_time_is_dropped_alone(simulate):
    code = WORK.format(device=0)
    profile = simulate(code, "--gpu-counters", sampling_error=0, odd_samples=1).profile
    [sm] = (each for each in profile.processes[0].counters if each.name == "SM active")
    assert len(sm.times_ns) > 60 and not profile.warnings
    assert set(sm.times_ns[1:] - sm.times_ns[:-1]) == {10_000_000, 20_000_000}


@pytest.mark.parametrize("chip", ["GH100", "GA100", "AD102"])
def test_pm_sampling_takes_one_pass(simulate, chip):
    recorded = simulate(WORK.format(device=1), "--gpu-counters", sampling_error=0, chip=chip)
    profile = recorded.profile
    assert recorded.stdout == "1 True\n" and not profile.warnings
    assert percentages(profile) == {
        ("CUPTI", 1, "SM active"): {65.5},
        ("CUPTI", 1, "Tensor pipe"): {23},
        ("CUPTI", 1, "DRAM throughput"): {42},
    }
    [process] = profile.processes
    sm, *_, memory = process.counters
    assert set(sm.times_ns[1:] - sm.times_ns[:-1]) == {10_000_000}, "no sample is skipped"
    assert process.start_ns < sm.times_ns[0] < sm.times_ns[-1] < process.end_ns
    assert (memory.name, memory.source, set(memory.values)) == ("Memory used", "NVML", {2 << 20})


def test_without_permission_gpm_takes_over(simulate):
    profile = simulate(WORK.format(device=0), "--gpu-counters", gpm=1).profile
    assert percentages(profile) == {
        ("NVML GPM", 0, "SM active"): {60},
        ("NVML GPM", 0, "Tensor pipe"): {20},
        ("NVML GPM", 0, "DRAM throughput"): {40},
    }
    [warning] = profile.warnings
    assert "CAP_PERFMON" in warning and "NVML GPM is shown instead" in warning
    assert profile.gpu.kernels.calls == 1


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"sampling_error": 26}, "another process is reading them"),
        ({"sampling_error": 0, "chip": "TU104"}, "cannot sample this GPU"),
        ({"sampling_error": 0, "chip": "GB20B"}, "cannot sample this GPU"),
        ({"sampling_error": 0, "sample_shift_ns": 10**18}, "another clock"),
        ({"subscribe_error": 39}, "another tool holds CUPTI"),
    ],
)
def test_utilisation_is_the_last_resort(simulate, settings, cause):
    profile = simulate(WORK.format(device=0), "--gpu-counters", **settings).profile
    assert percentages(profile) == {
        ("NVML utilisation", 0, "GPU busy"): {90},
        ("NVML utilisation", 0, "Memory busy"): {30},
    }
    assert cause in profile.warnings[0]


def test_without_nvml_there_is_no_counter(simulate):
    profile = simulate(
        WORK.format(device=0), "--gpu-counters", env={"LD_LIBRARY_PATH": None}
    ).profile
    assert not profile.processes[0].counters and "instead" not in profile.warnings[0]
