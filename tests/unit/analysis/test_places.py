"""The column "Mostly in"."""

import pytest

from opprof.analysis.places import main_places
from opprof.model.breakdowns import BreakdownKey, Breakdowns, Weights
from opprof.model.keys import OpName
from tests.support import builders

OP = OpName("linear", "user")


@pytest.mark.parametrize(
    ("paths", "place"),
    [(["2"], "layer 2"), (["h.0.mlp", "h.1.mlp"], "h.*.mlp"), (["0.fc", "1.fc"], "*.fc")],
)
def test_a_layer_is_named_so_that_it_is_no_bare_number(paths, place):
    rows = {BreakdownKey(OP, "module", path): Weights(1000) for path in paths}
    process = builders.process({}, breakdowns=Breakdowns(weights=rows))
    assert main_places([process], {}) == {OP: place}
