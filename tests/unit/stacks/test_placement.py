from dataclasses import replace

import pytest

from opprof.analysis.stacks import files, placement
from opprof.analysis.stacks.flame import Detail, flame
from opprof.instrument.features import call_sites as sites
from opprof.model.keys import OpName
from opprof.model.stacks import BETWEEN, MIXED, UNKNOWN, Frame
from opprof.sampler.stacks.site_times import block_end
from tests.support.made_up_stacks import (
    LIBRARY,
    LINEAR,
    MAIN,
    RELU,
    SECOND,
    TORCH,
    in_op,
    leaves,
    own,
    stacks,
)

STEP, HOT = own("step", 10), Frame("hot", "/app/text.py", 3)
SAMPLES = [((MAIN, STEP, TORCH), MIXED, 10), ((MAIN, STEP, HOT), MIXED, 5)]
SITES = [(STEP, LINEAR, "compute", 3), (STEP, LINEAR, "other", 1), (STEP, RELU, None, 2)]


def graph(sampled, **detail):
    return leaves(flame({"": sampled}, Detail(**detail)))


def test_short_ops_go_under_their_line_and_never_under_pure_python():
    assert graph(stacks(SAMPLES, SITES)) == {
        ("main", "step", "aten::linear", "compute"): 3,
        ("main", "step", "aten::linear", "other"): 1,
        ("main", "step", "aten::relu"): 2,
        ("main", "step", "between ops"): 4,
        ("main", "step", "hot", "between ops"): 5,
    }


@pytest.mark.parametrize(
    ("sampled", "detail"),
    [(stacks(SAMPLES), {}), (stacks(SAMPLES, SITES), {"frames": "all"})],
    ids=["no sites", "all frames"],
)
def test_what_is_not_known_is_not_called_python(sampled, detail):
    assert graph(sampled, **detail) == {
        ("main", "step", "Linear.forward", "op or not"): 10,
        ("main", "step", "hot", "op or not"): 5,
    }


def test_no_line_is_cleared_while_ops_have_no_site():
    assert ("main", "step", "hot", "op or not") in graph(stacks(SAMPLES, SITES, unsited_ns=SECOND))


def test_a_surplus_within_the_noise_is_not_called_python():
    sampled = stacks([((STEP,), MIXED, 1.1)], [(STEP, RELU, None, 1)])
    assert graph(sampled) == {("step", "aten::relu"): 1, ("step", "op or not"): 0.1}


def test_a_sample_that_was_noted_late_puts_no_op_under_python():
    found = graph(stacks([*SAMPLES, ((MAIN, HOT), in_op(LINEAR), 0.01)], SITES))
    assert found["main", "hot", "op or not"] == 0.01


def test_python_within_a_custom_op_is_not_between_ops():
    sampled = stacks([((STEP, TORCH, HOT), MIXED, 5)], [(STEP, OpName("Mine", "torch"), None, 5)])
    assert graph(sampled) == {("step", "Linear.forward", "hot", "op or not"): 5}


def test_a_librarys_frames_stay_until_they_are_dropped():
    sampled = stacks(
        [((STEP, LIBRARY, TORCH), MIXED, 8), ((STEP, LIBRARY), in_op(RELU), 2)],
        [(STEP, RELU, None, 6)],
    )
    assert graph(sampled) == {
        ("step", "Block.forward", "Linear.forward", "op or not"): 8,
        ("step", "Block.forward", "aten::relu"): 2,
    }
    assert graph(sampled, frames="none") == {
        ("step", "Block.forward", "aten::relu"): 6,
        ("step", "Block.forward", "between ops"): 4,
    }


def test_a_library_with_sites_of_its_own_has_its_ops_placed():
    sampled = stacks([((STEP, LIBRARY, TORCH), MIXED, 8)], [(LIBRARY, RELU, None, 8)])
    assert graph(sampled) == {("step", "Block.forward", "aten::relu"): 8}


def test_the_body_of_a_mark_is_in_it():
    mark, other = OpName("hash", "user"), OpName("sum", "user")
    samples = [((own("f", line), HOT), MIXED, line) for line in (1, 2, 3, 5, 6)]
    sites = [(own("f", 1), mark, None, 2), *((own("f", 5), op, None, 3) for op in (mark, other))]
    sampled = stacks(samples, sites, block_ends={"/app/infer.py:1": 2, "/app/infer.py:5": 6})
    assert graph(sampled) == {
        ("f", "hot", "hash"): 2,
        ("f", "hot", "between ops"): 3,
        ("f", "hot", "some op"): 6,
        ("f", "hot", "op or not"): 1 + 5,
    }


def test_without_its_source_the_lines_after_a_mark_are_not_called_between_ops():
    samples = [((own("f", line), HOT), MIXED, line) for line in (1, 3)]
    sites = [(own("f", 2), OpName("hash", "user"), None, 3)]
    sampled = stacks(samples, sites, block_ends={"/app/infer.py:2": placement.UNKNOWN_END})
    assert graph(sampled) == {("f", "hot", "between ops"): 1, ("f", "hot", "op or not"): 3}


def test_where_a_block_ends():
    lines = ["  with op('a'):", "    x", "", "# note", "    y", "  z", "with lock: f()", "  w"]
    assert [block_end(lines, first) for first in (1, 2, 7, 0, 99)] == [5, None, None, None, None]


def test_time_that_is_explained_later_does_not_count_twice_in_a_window():
    before = stacks([((HOT,), UNKNOWN, 30)])
    after = stacks([((HOT,), BETWEEN, 32)])
    assert graph(after.since(before)) == {("hot", "between ops"): 2}
    assert after.since(after) == replace(after, sampled_ns=0, times_ns={})


def test_files_are_ranked_as_the_agent_ranks_them(monkeypatch):
    monkeypatch.delenv("OPPROF_OWN_CODE", raising=False)
    monkeypatch.setattr("sys.executable", "/venv/bin/python")
    monkeypatch.setattr("os.__file__", "/usr/lib/python3.12/os.py")
    installed = "/venv/lib/python3.12/site-packages/opprof/instrument/sites.py"
    code = sites.switch_on.__code__.replace(co_filename=installed)
    monkeypatch.setattr(sites.switch_on, "__code__", code)
    alike = {
        sites._FRAMEWORK: {files.FRAMEWORK, files.STANDARD},
        sites._INSTALLED: {files.INSTALLED},
    }
    for part, rank in sites._rules():
        path = f"\0/some{part}file.py\0" if part[0] != "\0" else f"{part}file.py\0"
        frame = Frame("f", path.split("\0")[1], 1)
        ranks = placement._ranks_of_files(stacks([((frame,), MIXED, 1)], []))
        assert ranks[frame.path] in alike[rank], frame.path


def test_an_import_statement_is_not_named_after_importlibs_internals():
    assert Frame("_find_and_load", "<frozen importlib._bootstrap>", 1176).label() == "import"
    assert Frame("_find_and_load", "/app/a.py", 3).label() == "_find_and_load (a.py:3)"
