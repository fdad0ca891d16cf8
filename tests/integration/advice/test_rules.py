"""Each rule on real programs, recorded with no flag. scripts/bench checks the gains."""

import ast

import pytest

from tests.support.advice import PAIRS, RULES, Programs


@pytest.mark.parametrize(("slow", "cure"), PAIRS)
@pytest.mark.parametrize("rule", RULES)
def test_a_rule_names_the_line_of_the_slow_program_and_is_silent_on_its_cure(
    rule, slow, cure, tmp_path
):
    programs = Programs(rule)
    if reason := programs.why_not_here(is_quiet=False):
        pytest.skip(reason)
    run = programs.record(slow, tmp_path)
    advice = run.advice_of(rule)
    assert advice, (run.profile.verdict.text, run.profile.advice)
    assert _is_in_one_language(advice.fix), advice.fix
    if site := programs.blamed_site(slow):
        assert advice.site == site
    assert programs.record(cure, tmp_path).advice_of(rule) is None


def test_recompiles_that_fill_the_memory_are_not_taken_for_a_list_that_grows(tmp_path):
    pytest.importorskip("jax")
    run = Programs("recompiles").record("slow_in_eager_mode", tmp_path)
    [advice] = run.profile.advice
    assert (advice.rule, advice.action) == ("recompiles", "Pad the input to a few fixed sizes.")


def _is_in_one_language(fix):
    """A fix is pasted whole, into a shell or into Python."""
    lines = [line for line in fix.splitlines() if not line.startswith("#")]
    if any(is_shell := [line.startswith(("export ", "opprof ")) for line in lines]):
        return all(is_shell)
    opens_a_block = lines[-1].partition("  #")[0].endswith(":")
    return bool(ast.parse(fix + "\n    pass" * opens_a_block).body)
