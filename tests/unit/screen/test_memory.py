"""Memory in the header, and the Memory tab."""

from opprof.session.feed import SavedFeed
from tests.support import builders
from tests.support.viewer import on_screen


def saved(**fields):
    ops = {"hash": builders.totals([1000] * 9, compute=0.5)}
    return lambda: SavedFeed(builders.profile(ops, memory=builders.memory(**fields)))


@on_screen(saved())
async def test_80_columns_have_the_rss_and_its_growth_in_the_header(viewer):
    assert "RSS 700 MB +1.00 MB/step" in await viewer.line_with("in ops")


@on_screen(saved(), size=(140, 40))
async def test_the_line_that_grows_comes_first(viewer):
    await viewer.press("8")
    rows = [" ".join(line.split()) for line in await viewer.lines() if line.startswith(" train.py")]
    assert rows == [
        "train.py:7 blocks.0 390 MB 390 MB +1.00 MB/step losses[step] = model(x) # [bold]",
        "train.py:3 5.00 MB 5.00 MB",
    ]
    assert "will run out in 2 minutes" in await viewer.text()


@on_screen(saved(tensors=None))
async def test_a_snapshot_without_tensors_says_how_to_get_them(viewer):
    await viewer.press("m")
    assert "Record with --memory" in await viewer.text()


@on_screen(saved(tensors=builders.tensors(range(0, 400, 10), is_leak_check=True)))
async def test_80_columns_cut_no_figure_and_the_titles_are_over_their_rows(viewer):
    await viewer.press("8")
    lines = [line.strip() for line in await viewer.lines()]
    at = next(at for at, line in enumerate(lines) if line.startswith("Line "))
    assert lines[at - 1].endswith("growth +1.00 MB/step")
    assert lines[at + 1].startswith("train.py:7") and lines[at + 1].endswith("…")
