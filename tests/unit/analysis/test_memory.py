"""What counts as a leak, and what is said about it."""

import json
import math
from dataclasses import replace

import pytest

from opprof.advice.rules import memory_growth
from opprof.analysis.diff.compare import compare
from opprof.analysis.memory.growth import growth_of
from opprof.analysis.memory.summary import MemoryUse
from opprof.analysis.profile import Profile
from opprof.formats.report.diff.record import diff_as_json
from opprof.model.keys import OpKey, OpName
from opprof.model.steps import Steps
from opprof.sampler.system import resident_memory
from tests.support import builders
from tests.support.builders import levels, memory, tensors, totals

RISING = range(200, 600, 10)
FLAT = [200] * 40


def process(op="aten::mm", **fields):
    ops = {OpKey(OpName(op, "torch"), 0): totals([9_000_000] * 100, compute=0.9)}
    return builders.process(ops, **{"memory": memory(), "frameworks": {"torch": "2"}} | fields)


def leak(**fields):
    return MemoryUse(process(), memory(**fields)).leak


def proposal(*processes):
    return memory_growth.find(Profile(processes))


@pytest.mark.parametrize(
    "megabytes",
    [
        RISING,
        [10 * n + 300 * (n % 4 != 0) for n in range(80)],  # under activations
        [40 * (n // 4) for n in range(80)],  # in an allocator's large pieces
        [0, 900, *range(1000, 1400, 10)],  # after a warm-up
        [*[200] * 40, *RISING],  # from half way
    ],
)
def test_steady_growth_is_measured_for_each_step(megabytes):
    growth = growth_of(levels(megabytes))
    assert growth.is_steady and growth.bytes_per_step == pytest.approx(10**6)


@pytest.mark.parametrize(
    "megabytes",
    [
        FLAT,
        RISING[::-1],
        RISING[:5],
        [min(10 * n, 500) for n in range(80)],
        [500 * (1 - math.exp(-n / 25)) for n in range(80)],
        [200 + 500 * (n > 40) for n in range(80)],
        *([10 * (n % period) for n in range(119)] for period in (7, 30, 60)),
    ],
)
def test_memory_that_levels_off_or_is_freed_does_not_grow_steadily(megabytes):
    assert not growth_of(levels(megabytes)).is_steady


def test_too_few_levels_give_no_growth():
    assert growth_of(levels([])) is growth_of(levels([5])) is None


def test_small_growth_and_the_filling_of_reserved_memory_are_no_leak():
    assert leak(tensors=None)
    assert not leak(tensors=None, held=levels(n / 2 for n in range(40)))
    assert not leak(tensors=None, held=levels(RISING, reserved=10**9))
    # An allocator can reserve gigabytes at once, but then the tensors show the leak.
    assert leak(held=levels(RISING, reserved=10**9))


def test_tensors_alone_show_a_leak_only_if_all_were_followed():
    assert leak(held=())
    assert not leak(held=levels(FLAT), tensors=tensors(RISING, is_partial=True))
    assert not leak(held=levels(FLAT), tensors=tensors(RISING, is_leak_check=True))


@pytest.mark.parametrize(("requests", "is_leak"), [(1, False), (20, True)])
def test_the_cache_of_the_first_requests_is_no_leak(requests, is_leak):
    decode, prefill = totals([1000] * 400), totals([5000] * requests)
    steps = Steps("model", decode, 0, 10**9, decode=decode, prefill=prefill)
    assert bool(MemoryUse(process(steps=steps), memory()).leak) == is_leak


def test_the_advice_has_the_line_the_layer_and_the_time_left():
    found = proposal(process())
    assert found.line == "/app/train.py:7"
    assert found.evidence == (
        "Memory grows by 1.00 MB a step. At this rate the 48.0 GB left under the cgroup's limit "
        "will run out in 2 minutes. Of the tensors from this line, 1.00 MB a step stay, most of "
        "them in the layer blocks.0."
    )


def test_tensors_are_ruled_out_only_after_they_were_followed_for_a_while():
    def fix(followed):
        return proposal(process(memory=memory(tensors=followed))).fix

    assert "tracemalloc" in fix(tensors(FLAT, is_leak_check=True))
    assert "--memory" in fix(tensors(FLAT, is_leak_check=True, end_ns=10**6))
    assert "--memory" in fix(None)


def test_processes_on_one_host_share_the_memory_that_is_left():
    one = process()
    assert "in 60 seconds" in proposal(one, replace(one, id="two", pid=42)).evidence
    assert "in 2 minutes" in proposal(one, replace(one, id="two", host="b")).evidence


def test_there_is_no_advice_for_loading_for_a_slow_leak_or_for_a_worker_that_ended():
    assert proposal(process("aten::copy_")) is None
    assert proposal(process(memory=memory(available_bytes=10**14))) is None
    main = process(memory=None, end_ns=5 * 10**9)
    worker = builders.process({}, id="two", pid=42, memory=memory())
    assert proposal(main, worker) is None
    assert "The memory of pid 42" in proposal(replace(main, end_ns=10**9), worker).evidence


def test_the_diff_knows_a_line_that_has_moved():
    def diff_to(new):
        diff = compare(Profile((process(),)), Profile((process(memory=memory(tensors=new)),)))
        return json.loads(diff_as_json(diff, diff.ops))["memory"]

    assert diff_to(tensors(FLAT, line="/app/train.py:9"))["lines"] == [
        {
            "device": None,
            "site": "train.py:9",
            "layer": "blocks.0",
            "bytes_at_peak": [390_000_000, 200_000_000],
            "keeps_growing": [True, False],
        }
    ]
    assert diff_to(tensors(FLAT, is_leak_check=True))["lines"] == []


@pytest.mark.parametrize(
    "files",
    [
        {
            "memory.max": "9000\n",
            "memory.current": "7000\n",
            "memory.stat": "anon 6000\nactive_file 300\ninactive_file 200\n",
        },
        {
            "memory.limit_in_bytes": "9000\n",
            "memory.usage_in_bytes": "7000\n",
            "memory.stat": "active_file 1\ntotal_active_file 300\ntotal_inactive_file 200\n",
        },
    ],
)
def test_a_simulated_cgroup_above_the_process_limits_it(files, tmp_path, monkeypatch):
    (inner := tmp_path / "inner").mkdir()
    (inner / "memory.max").write_text("max\n")
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    monkeypatch.setattr(resident_memory, "cgroup_folders", lambda *_: [inner, tmp_path])
    assert resident_memory.headroom(1) == (2500, "cgroup")


def test_the_fix_for_an_evaluation_loop_keeps_no_tensor():
    fix = proposal(process(op_counters={"nodes_made": {OpName("aten::mm", "torch"): 5}})).fix
    assert "inference_mode" in fix and ".item()" in fix and "clone" not in fix


def test_small_tensors_that_stay_are_named_without_being_blamed_for_all_the_growth():
    small = tensors([n / 1000 for n in range(40)], is_leak_check=True)
    found = proposal(process(memory=memory(tensors=small)))
    assert found.line == "/app/train.py:7" and "are only 100 B a step" in found.evidence
    assert ".item()" in found.fix and "If it still grows" in found.fix
