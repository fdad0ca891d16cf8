"""Cases of the rules about loops and shapes, beyond each rule's two programs."""

import pytest

import opprof
from opprof.advice.selection import needs_single_events
from tests.support.advice import Programs
from tests.support.helpers import cli


def test_a_tensor_from_a_list_of_arrays_is_found_at_its_line(tmp_path):
    programs = Programs("element-loop")
    advice = programs.record("list_of_arrays", tmp_path).advice_of("element-loop")
    assert advice.site == programs.blamed_site("list_of_arrays") and "np.stack" in advice.fix


def test_a_cache_that_is_read_as_it_grows_gets_no_advice_to_join_it_later(tmp_path):
    run = Programs("growing-concat").record("kv_cache", tmp_path)
    assert any(row.size_range for row in run.profile.rows("shape") if row.name == "aten::cat")
    assert run.advice_of("growing-concat") is None


@pytest.mark.parametrize(
    ("rule", "case", "code"),
    [
        ("growing-concat", "in_paddle", "paddle.concat(pieces)"),
        ("slow-dtype", "half_layer", ".float()"),
        ("slow-dtype", "half_in_numpy", ".astype(np.float32)"),
        ("slow-dtype", "mixed_in_numpy", ".astype(np.float32)"),
    ],
)
def test_another_form_of_a_mistake_gets_a_fix_for_its_framework(rule, case, code, tmp_path):
    programs = Programs(rule)
    if reason := programs.why_not_here(is_quiet=False):
        pytest.skip(reason)
    advice = programs.record(case, tmp_path).advice_of(rule)
    assert advice.site == programs.blamed_site(case) and code in advice.fix


def test_a_cache_in_paddle_gets_no_advice_to_join_it_later(tmp_path):
    run = Programs("growing-concat").record("kv_cache_in_paddle", tmp_path)
    assert run.advice_of("growing-concat") is None
    assert needs_single_events(run.profile)  # or the live screen could not tell


def test_the_demos_cos_sim_is_found_and_the_diff_shows_the_fix(tmp_path):
    before, after = tmp_path / "before.opprof", tmp_path / "after.opprof"
    # In 1,000 runs the mended op takes 9 ms, so one preemption would leave its change inconclusive.
    assert cli("demo", "--repeat", 6000, "-o", before).returncode == 0
    assert cli("demo", "--repeat", 6000, "-o", after, "--cache-shapes").returncode == 0
    (advice,) = (each for each in opprof.load(before).advice if each.rule == "repeated-infershape")
    assert advice.text.startswith("cos_sim ") and advice.fix == "opprof demo --cache-shapes"
    assert not any("cos_sim" in each.text for each in opprof.load(after).advice)
    row = next(line for line in cli("diff", before, after).stdout.splitlines() if "cos_sim" in line)
    assert "faster (infershape)" in row
