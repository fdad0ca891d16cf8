"""No text in a trace takes more memory than it would in a recording."""

import gzip
import json
import tracemalloc

import pytest

import opprof
from tests.support.helpers import calls
from tests.support.traces import annotation, kernel, op, span

PLACES = {
    "op": lambda name: op(name, 1, 1),
    "range": lambda name: annotation(name, 1, 1),
    "call": lambda name: span("cuda_runtime", name, 1, 1),
    "kernel": lambda name: kernel(1, 1, 1, name),
    "category": lambda name: span(name, "a", 1, 1),
    "pid and tid": lambda name: op("a", 1, 1, pid=name, tid=name),
    "counter": lambda name: {"ph": "C", "name": name, "ts": 1, "args": {name: 1, "b": 2}},
    "thread": lambda name: {
        "ph": "M",
        "name": "thread_name",
        "pid": 41,
        "tid": name,
        "args": {"name": name},
    },
}


@pytest.mark.parametrize("place", PLACES)
def test_long_text_is_not_kept(tmp_path, place):
    events = [op("a", 0, 9), *(PLACES[place](f"{n}{'x' * 250_000}") for n in range(80))]
    (tmp_path / "trace").write_bytes(gzip.compress(json.dumps(events).encode(), 1))
    opprof.load(tmp_path / "trace")  # what it imports is not counted
    tracemalloc.start()
    try:
        opprof.load(tmp_path / "trace")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 12_000_000  # the names have 20 MB


def test_names_are_cut_between_characters_and_then_share_a_row(load):
    names = ["a" * 1024, "a" * 1025, "a" * 1024 + "b", "b" + "é" * 600]
    profile = load([*(op(name, 10 * n, 1) for n, name in enumerate(names))])
    assert calls(profile) == {"a" * 1024: 3, "b" + "é" * 511: 1}
    assert "3 calls had names over 1024 bytes" in profile.warnings[0]


def test_kernels_past_the_limit_keep_their_time(load, monkeypatch):
    monkeypatch.setattr("opprof.formats.traces.gpu_events.MAX_NAMES", 2)
    profile = load([kernel(1, 10 * n, 1, name) for n, name in enumerate("abcdab")])
    assert {row.work.name: row.gpu_ns for row in profile.kernels} == dict.fromkeys(
        ("a", "b", "(other kernels)"), 2_000
    )
    assert "names of 2 GPU events" in profile.warnings[0]
