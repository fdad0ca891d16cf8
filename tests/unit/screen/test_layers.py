"""The tree of layers on the Ops tab."""

from opprof.model.breakdowns import BreakdownKey, Breakdowns
from opprof.model.keys import OpName, RangeKey
from opprof.session.feed import SavedFeed
from tests.support import builders
from tests.support.builders import totals
from tests.support.viewer import on_screen

MS = 1_000_000
FORWARD, BACKWARD = OpName("aten::linear", "user"), OpName("AddmmBackward0", "user")
PATHS = [f"h.{block}.{part}" for block in range(2) for part in ("attn", "[red]mlp")]


def trained():
    rows = {BreakdownKey(FORWARD, "module", path): totals([MS]) for path in PATHS}
    rows |= {BreakdownKey(BACKWARD, "module", path, True): totals([3 * MS]) for path in PATHS}
    ops = {FORWARD.name: totals([MS] * 4), BACKWARD.name: totals([3 * MS] * 4)}
    breakdowns = Breakdowns(frozenset({"module"}), rows)
    ranges = {RangeKey("Optimizer.step", 0): totals([MS])}
    return SavedFeed(builders.profile(ops, breakdowns=breakdowns, ranges=ranges))


@on_screen(trained)
async def test_on_a_low_screen_the_tree_has_the_whole_tab(viewer):
    await viewer.press("l")
    assert "Optimizer.step" not in await viewer.text()
    await viewer.press("l")
    assert "Optimizer.step" in await viewer.text()


@on_screen(trained)
async def test_the_tree_rolls_up_unrolls_and_gives_way_to_the_ops(viewer):
    await viewer.press("l")
    assert " ".join((await viewer.line_with("h.*")).split()[:7]) == "h.* 2 4.00 ms 12.0 ms 100.0%"
    assert "6.00 ms" in await viewer.line_with("[red]mlp")
    await viewer.press("u")
    assert (await viewer.text()).count("attn") == 2 and "h.*" not in await viewer.text()
    await viewer.press("slash", *"1.attn", "enter")
    assert (await viewer.text()).count("3.00 ms") >= 1 and "mlp" not in await viewer.text()
    await viewer.press("escape", "escape")
    assert "aten::linear" in await viewer.text()
