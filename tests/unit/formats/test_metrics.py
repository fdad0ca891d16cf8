"""What Prometheus is told of made-up readings. The GPU here is simulated."""

from dataclasses import replace

import numpy as np

from opprof.analysis.profile import Profile
from opprof.model.counters import GPU_BUSY, MEMORY_USED, CounterSeries
from opprof.model.steps import Steps
from opprof.session.feed import Reading
from opprof.session.metrics.collector import JobCollector
from opprof.session.metrics.running_totals import MAX_OPS
from tests.support import builders
from tests.support.builders import totals


def scrapes(*readings):
    """Returns the samples of a scrape for each list of processes."""
    profiles = [Profile(tuple(processes)) for processes in readings]
    remaining = (Reading(time_s, each, None) for time_s, each in enumerate(profiles))
    collector = JobCollector(lambda: next(remaining))
    return [
        {
            (sample.name, *sample.labels.values()): sample.value
            for family in collector.collect()
            for sample in family.samples
        }
        for _ in readings
    ]


def worker(name, calls):
    return builders.process({"work": totals([1000] * calls)}, id=name)


def test_a_counter_keeps_the_calls_of_a_process_that_was_dropped():
    found = scrapes([worker("a", 5)], [worker("a", 7), worker("b", 1)], [worker("b", 2)])
    assert [each["opprof_op_calls_total", "work", "user"] for each in found] == [5, 8, 9]


def test_ops_past_the_limit_are_summed_and_an_op_keeps_its_series():
    early = {f"op {n}": totals([n + 1]) for n in range(MAX_OPS + 10)}
    late = early | {"late": totals([10**9] * 3)}
    first, second = scrapes([builders.process(early)], [builders.process(late)])
    assert first.keys() == second.keys()
    calls = {key[1]: value for key, value in second.items() if key[0] == "opprof_op_calls_total"}
    assert len(calls) == MAX_OPS + 1 and calls["(other ops)"] == 13
    assert "op 9" not in calls and "op 10" in calls


def test_the_buckets_of_steps_are_exact():
    durations = np.random.default_rng(0).integers(10**5, 10**8, 1000)
    steps = Steps("marked", totals(durations.tolist()), 0, 10**9)
    [found] = scrapes([replace(worker("a", 1), steps=steps)])
    buckets = {float(key[2]): count for key, count in found.items() if key[0].endswith("_bucket")}
    assert len(buckets) > 40
    assert buckets == {bound: (durations / 1e9 <= bound).sum() for bound in buckets}


def test_the_gpu_has_its_work_and_only_fresh_counters():
    def sample(name, device, time_s, value):
        return CounterSeries(name, np.array([time_s * 10**9]), np.array([value]), device=device)

    counters = (
        sample(GPU_BUSY, 0, 59, 80),
        sample(MEMORY_USED, 0, 59, 5),
        sample(GPU_BUSY, 1, 1, 9),
    )
    process = replace(builders.gpu_process(), counters=counters, end_ns=60 * 10**9)
    [found] = scrapes([process])
    gauges = {key: value for key, value in found.items() if key[0].endswith(("ratio", "bytes"))}
    assert gauges == {
        ("opprof_gpu_utilization_ratio", "0", GPU_BUSY): 0.8,
        ("opprof_gpu_memory_used_bytes", "0"): 5,
    }
    work_s = sum(value for key, value in found.items() if key[0].startswith("opprof_gpu_work"))
    assert round(work_s * 1e9) == Profile((process,)).gpu.total_ns
    linear_s = found["opprof_op_gpu_seconds_total", "aten::linear", "torch"]
    assert linear_s == Profile((process,)).ops["aten::linear"].gpu_ns / 1e9
