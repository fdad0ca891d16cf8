"""The viewer's side, on made-up segments."""

import ctypes
import mmap
import time

import numpy as np
import pytest

from opprof.analysis.gpu.attribution import LAUNCH
from opprof.analysis.profile import Profile
from opprof.instrument import gpu_layout, layout
from opprof.sampler.gpu import launches as launches_module
from opprof.sampler.gpu.launches import Launches
from opprof.sampler.gpu.ring import Kind
from opprof.sampler.process import ProcessSampler
from opprof.sampler.segment.mapping import Segment


@pytest.fixture
def segment():
    """The reader's view, and the GPU part to write to. Name N is of kind N."""
    memory = mmap.mmap(-1, ctypes.sizeof(layout.Segment))
    whole = np.frombuffer(memory, np.dtype(layout.Segment), 1)[0]
    header, gpu = whole["header"], whole["gpu"]
    header["magic"], header["version"], header["epoch"] = layout.MAGIC, layout.VERSION, 1
    header["started_ns"] = time.monotonic_ns()
    gpu["state"], gpu["name_count"] = gpu_layout.GpuState.RECORDING, 4
    gpu["names"]["kind"][:4] = range(4)
    return Segment(memory), gpu


@pytest.mark.parametrize("column", np.dtype(gpu_layout.GpuRecord).names[:-1])
def test_a_corrupt_record_does_not_stop_the_viewer(segment, snapshot, column):
    reader, gpu = segment
    chance, records = np.random.default_rng(0), gpu["records"][: 40 * len(Kind)]
    records["kind"] = np.arange(len(records)) % len(Kind)
    records["name"] = np.minimum(records["kind"], Kind.CALL)
    records["start_ns"], records["duration_ns"] = time.monotonic_ns(), 10
    spoilt = records[column][: len(records) // 2]
    spoilt[:] = chance.integers(np.iinfo(spoilt.dtype).max, size=spoilt.shape, dtype=spoilt.dtype)
    gpu["records_written"] = len(records)
    sampler = ProcessSampler(reader, 1, identity="0")
    sampler.poll(is_last=True)
    profile = Profile((sampler.process(),), False)
    assert profile.gpu.kernels.calls >= 20 and profile.gpu.total_ns > 0
    profile.save(snapshot)


def test_work_without_a_launch_costs_no_search_of_every_page(monkeypatch):
    launches, searches = Launches(), []
    for correlation in range(10, 1000, 10):
        launches.add(np.array([(1, 1, correlation, 1)], LAUNCH))
        launches.place((), is_final=True)
    search = launches_module.find_launches
    monkeypatch.setattr(
        launches_module, "find_launches", lambda *both: searches.append(1) or search(*both)
    )
    is_found, found = launches.find(np.array([5000, 500, 0, 500, 20]))
    assert is_found.tolist() == [False, True, False, True, True] and len(searches) == 2
    assert found["correlation"][is_found].tolist() == [500, 500, 20]
