"""What must hold for any program, by seed. scripts/fuzz goes on where the last test stops."""

import contextlib
from collections import Counter
from dataclasses import replace
from random import Random

import pytest

import opprof
from opprof.analysis.profile import merge
from opprof.model.totals import PHASES, Totals
from tests.support.fuzz.targets import TARGETS, try_seed
from tests.support.helpers import assert_adds_up, calls

NAMES = ("a", "b", "c", "中\n", "=1+1")
SEEDS = range(8)


def run_marks(random, made, depth=0):
    """Nests marks of every kind, some of which raise."""
    for _ in range(random.randint(1, 4)):
        name = random.choice(NAMES)
        kind = random.choice((opprof.op, opprof.op, opprof.range, opprof.phase, opprof.step))
        made[name] += kind is opprof.op
        with (
            contextlib.suppress(KeyError),
            kind(random.choice(PHASES) if kind is opprof.phase else name),
        ):
            if depth < 4 and random.random() < 0.7:
                run_marks(random, made, depth + 1)
            if random.random() < 0.1:
                raise KeyError


def random_run(seed):
    made = Counter(whole=1)
    with opprof.profile(sites=seed % 2 == 1) as run, opprof.op("whole"):
        run_marks(Random(seed), made)
    return run.result(), +made


@pytest.mark.parametrize("seed", SEEDS)
def test_counts_are_exact_and_self_times_add_up_to_the_outermost_op(seed):
    profile, made = random_run(seed)
    assert calls(profile) == made
    assert_adds_up(profile)
    in_phases = (op.phase_ns(phase) or 0 for op in profile.ops.values() for phase in PHASES)
    assert sum(in_phases) == profile.ops["whole"].total_ns
    assert sum(profile.verdict.wall_time.shares.values()) == pytest.approx(1)
    for by in ("thread", "range", "site", "module"):
        assert sum(row.calls for row in profile.rows(by)) == made.total()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_snapshot_round_trips(seed, snapshot):
    profile, _ = random_run(seed)
    profile.save(snapshot)
    assert opprof.load(snapshot) == profile


@pytest.mark.parametrize("seed", SEEDS)
def test_merging_is_associative(seed):
    random = Random(seed)
    a, b, c = runs = [random_run(3 * seed + index)[0] for index in range(3)]
    if seed % 2:  # an older snapshot of the same process
        (process,) = random.choice(runs[:2]).processes
        c = replace(c, processes=(replace(process, end_ns=process.end_ns - 1, ops={}),))
    assert merge([merge([a, b]), c]) == merge([a, merge([b, c])])
    x, y, z = (each.ops["whole"].totals for each in runs)
    assert Totals.combined([Totals.combined([x, y]), z]) == Totals.combined(
        [x, Totals.combined([y, z])]
    )


@pytest.mark.parametrize(("reader", "count"), [("segment", 40), ("snapshot", 200), ("trace", 100)])
def test_damaged_input_is_refused_or_harmless(reader, count, tmp_path):
    target = TARGETS[reader](tmp_path)
    opened = sum(try_seed(target, seed) for seed in range(count))
    assert opened > count // 4
