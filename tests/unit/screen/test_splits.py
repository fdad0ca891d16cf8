"""From an op to its lines, layers and shapes."""

from opprof.model.breakdowns import BREAKDOWN_KINDS, BreakdownKey, Breakdowns
from opprof.model.keys import OpKey, OpName
from opprof.session.feed import SavedFeed
from tests.support import builders
from tests.support.builders import totals
from tests.support.viewer import SimulatedRun, on_screen

ADD, SORT = OpName("aten::add", "torch"), OpName("aten::sort", "torch")
SITE = "/app/[red]\x1b.py:14"
OPS = {OpKey(ADD, 0): totals([900] * 3000), OpKey(SORT, 0): totals([500] * 4)}
BREAKDOWNS = Breakdowns(
    frozenset(BREAKDOWN_KINDS),
    {
        BreakdownKey(SORT, "site", SITE): totals([500] * 3),
        BreakdownKey(SORT, "shape", "float32[1,50257]"): totals([500] * 3),
        **{BreakdownKey(ADD, "module", f"h.{layer}"): totals([900]) for layer in range(3000)},
    },
    {SITE: "torch.sort(x[/b])"},
)


class Recording(SimulatedRun):
    def totals(self):
        breakdowns = BREAKDOWNS if self.seconds > 1 else Breakdowns()
        return builders.profile(OPS, breakdowns=breakdowns, end_ns=self.seconds * 10**9)


@on_screen(Recording)
async def test_two_keys_lead_from_an_op_to_its_line(viewer):
    await viewer.press("down", "enter")
    assert "no lines, layers or shapes were recorded" in await viewer.text()
    viewer.advance(1)
    assert (await viewer.line_with("torch.sort(x[/b])")).split()[:3] == [
        *("100.0%", "3", "[red]\\x1b.py:14")
    ]
    assert "for 75% of the calls" in await viewer.line_with("Input shapes")
    assert "float32[1,50257]" in await viewer.text()
    await viewer.press("up")
    assert "of 3,000; g lists all" in await viewer.line_with("Layer")
    await viewer.press("escape", "g", "g")
    assert "(no line)" in await viewer.text()
    assert "torch.sort(x[/b])" in await viewer.line_with(".py:14")


MEMORY = {"allocations": {SORT: 4}, "allocated_bytes": {SORT: 8000}, "frees": {}, "freed_bytes": {}}


@on_screen(
    lambda: SavedFeed(builders.profile(OPS, op_counters=MEMORY)),
    size=(100, 24),
)
async def test_a_file_shows_its_memory_and_says_what_it_lacks(viewer):
    await viewer.click_on("Allocated")
    assert (await viewer.rows())[0][0] == "aten::sort"
    await viewer.press("enter")
    assert "in 4 allocations" in await viewer.line_with("Tensors:")
    assert "no lines, layers or shapes were recorded" in await viewer.text()
