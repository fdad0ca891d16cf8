"""What the timeline draws where a GPU was not observed."""

from dataclasses import replace

import numpy as np

from opprof.analysis.gpu.activity import device_activities
from opprof.model.counters import SM, CounterSeries
from opprof.tui.timeline.lanes import CounterLane, DeviceLane
from tests.support import builders

SECOND = 10**9


def test_a_load_is_not_drawn_on_after_its_source_has_stopped():
    process = replace(builders.gpu_process(), start_ns=0, end_ns=40 * SECOND)
    counter = CounterSeries(SM, np.arange(10) * SECOND, np.full(10, 90.0), "%", 0, "NVML GPM")
    [line] = CounterLane(process, counter).paint(np.arange(41) * SECOND + process.wall_offset_ns, 1)
    assert len(line.plain.rstrip()) == 10


def test_an_unobserved_interval_is_no_gap():
    process = builders.gpu_process()
    process = replace(process, gpu_unobserved=((process.start_ns, process.end_ns),))
    activity = device_activities(process)[0]
    edges_ns = np.linspace(process.start_ns, process.end_ns, 200).astype(np.int64)
    [line] = DeviceLane(activity).paint(edges_ns + process.wall_offset_ns, 1)
    assert "╱" in line.plain and not len(activity.gaps)
