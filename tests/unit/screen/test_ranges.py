"""The table of ranges, and the columns that a narrow screen keeps."""

from opprof.model.keys import RangeKey
from opprof.session.feed import SavedFeed
from tests.support import builders
from tests.support.builders import totals
from tests.support.viewer import on_screen

MS = 1_000_000
LOADER = "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__"


def with_ranges():
    ranges = {RangeKey(f"[red]part {n:02}", 0): totals([(50 - n) * MS]) for n in range(40)}
    ranges[RangeKey(LOADER, 0)] = totals([100 * MS] * 3)
    ops = {"aten::convolution_backward": totals([MS], infershape=0.1, compute=0.5)}
    return SavedFeed(builders.profile(ops, ranges=ranges))


@on_screen(with_ranges)
async def test_the_longest_ranges_stand_under_the_ops(viewer):
    titles = await viewer.line_with("Range")
    assert titles.split()[-5:] == ["Calls", "Total", "Ave", "p50", "p99"]
    assert "n shows 39 more" in titles
    figures = (await viewer.line_with("enumerate(DataLoader)")).split()[1:]
    assert " ".join(figures) == "3 300 ms 100 ms 100 ms 100 ms"
    assert "[red]part 00" in await viewer.text()
    await viewer.press("slash", *"dataloader", "enter")
    assert "DataLoader" in await viewer.text() and "part" not in await viewer.text()


@on_screen(with_ranges)
async def test_all_ranges_can_be_scrolled_in_place_of_the_ops(viewer):
    await viewer.press("n", "end")
    assert "part 39" in await viewer.text() and "aten::" not in await viewer.text()
    await viewer.press("escape")
    assert "DataLoader" in await viewer.text() and "aten::" in await viewer.text()


@on_screen(with_ranges)
async def test_80_columns_have_p99_and_whole_names(viewer):
    titles, row, *_ = await viewer.table()
    assert "p99" in titles and "aten::convolution_backward" in row
