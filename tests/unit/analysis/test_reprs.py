"""Whatever a user types at a prompt fits on a screen."""

import pickle

import pytest

import opprof
from tests.support.helpers import ROOT

MAX_LENGTH = 4000
DEEPER = (
    "steps.slowest steps.slowest[0].step steps.slowest[0].ops steps.per_step steps.typicals "
    "verdict.wall_time processes[0] rows('line') rows('shape')"
)


def public_values(owner):
    return {name: getattr(owner, name) for name in dir(owner) if not name.startswith("_")}


@pytest.fixture(params=["repr", "IPython"])
def show(request):
    return repr if request.param == "repr" else pytest.importorskip("IPython.lib.pretty").pretty


@pytest.mark.parametrize("file", ["torch_details", "gpu"])
def test_every_attribute_of_a_profile_and_a_diff_is_short(file, show):
    profile = opprof.load(ROOT / "tests" / "fixtures" / f"{file}.opprof")
    diff = opprof.diff(profile, profile)
    values = public_values(profile) | {"diff": diff, "ops_of_diff": diff.ops}
    values |= {f"diff.{name}": value for name, value in public_values(diff).items()}
    if profile.steps:
        values |= {path: eval(f"profile.{path}", {"profile": profile}) for path in DEEPER.split()}
    lengths = {name: len(show(value)) for name, value in values.items()}
    assert {name: length for name, length in lengths.items() if length > MAX_LENGTH} == {}


def test_a_long_collection_says_what_it_leaves_out_and_still_holds_it(show):
    with opprof.profile() as run:
        for number in range(500):
            with opprof.range(f"range {number}"), opprof.op(f"op {number}"):
                pass
    profile = run.result()
    for items in (profile.ops, profile.ranges, profile.rows()):
        assert len(items) == 500
        assert show(items)[:-1].endswith("... and 490 more")
    assert pickle.loads(pickle.dumps(profile.ranges)) == dict(profile.ranges)


def test_a_run_is_a_table_only_once_it_has_finished():
    run = opprof.profile()
    assert (repr(run), run._repr_html_()) == ("<Run: not started>", None)
    with run:
        assert (repr(run), run._repr_html_()) == ("<Run: running>", None)
    assert repr(run) == f"<Run: {run.result()!r}>"
    assert run._repr_mimebundle_() == {"text/plain": "No ops ran."}
