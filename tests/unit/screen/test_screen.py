"""The op table, and the lines around the tabs."""

import pytest

from opprof.model.warnings import Warn
from opprof.session.feed import SavedFeed
from opprof.tui.app import Outcome
from opprof.tui.ops.table import OpTable
from opprof.tui.output.emulator import Emulator
from tests.support import builders
from tests.support.builders import AWKWARD_NAMES, totals
from tests.support.viewer import SimulatedAttachment, on_screen


def many_ops():
    return SavedFeed(builders.profile({f"op{n:03}": totals([1000 - n]) for n in range(300)}))


@on_screen(size=(200, 50))
async def test_a_wide_screen_has_every_column(viewer):
    lines = await viewer.table()
    titles = "Op Calls Total Min Max Ave p50 p99 ▼Ratio Infer Compute Phases"
    assert " ".join(lines[0].split()) == titles
    assert lines[1].split()[-3:-1] == ["–", "–"] and lines[2].split()[-3:-1] == ["50.0%", "25.0%"]
    assert "▓" * 20 + "█" * 10 + "░" * 10 in lines[2]


@on_screen()
async def test_a_narrow_screen_keeps_the_essentials_and_the_sorted_column(viewer):
    titles = (await viewer.table())[0]
    assert " ".join(titles.split()) == "Op Calls Total Ave p99 ▼Ratio Infer Phases"
    await viewer.press("S", "S", "S", "S")
    assert "▼Max" in (await viewer.table())[0]


@on_screen()
async def test_sorting_by_mouse_and_inverting(viewer):
    await viewer.pilot.click(OpTable, offset=((await viewer.table())[0].index("Calls"), 0))
    assert await viewer.rows() == [("hash", "100"), ("fc", "1")]
    await viewer.press("i")
    assert await viewer.rows() == [("fc", "1"), ("hash", "100")]


@on_screen()
async def test_a_filter_keeps_ratios_and_escape_clears_it(viewer):
    await viewer.press("slash", "A", "s", "enter")
    assert await viewer.rows() == [("hash", "100")] and "1.1%" in await viewer.text()
    await viewer.press("p", "slash", "q")
    assert "No op matches" in await viewer.text() and "q quit" not in await viewer.text()
    assert "PAUSED" in await viewer.line_with("filter: q ")  # the tabs' names make room
    await viewer.press("escape")
    assert len(await viewer.rows()) == 2


@on_screen()
async def test_grouping(viewer):
    await viewer.press("g")
    assert await viewer.rows() == [("thread", "42"), ("fc", "1"), ("thread", "41"), ("hash", "100")]
    await viewer.press("g")
    assert (await viewer.rows())[0] == ("range", "load")
    await viewer.press("g")
    assert len(await viewer.rows()) == 2


@on_screen(size=(200, 50))
async def test_a_window_forgets_old_calls_and_marks_estimates(viewer):
    viewer.advance(30)
    await viewer.press("w")
    assert await viewer.rows() == [("hash", "1,000")]
    assert "last 10 s" in await viewer.text() and "≈1.00 µs" in (await viewer.table())[1]
    await viewer.press("w", "w")
    assert await viewer.rows() == [("fc", "1"), ("hash", "3,100")]


@on_screen()
async def test_pause_holds_the_figures_and_loses_none(viewer):
    await viewer.press("space")
    viewer.advance(2)
    assert ("hash", "100") in await viewer.rows() and "PAUSED" in await viewer.text()
    await viewer.press("space")
    assert ("hash", "300") in await viewer.rows()


@on_screen()
async def test_reset_starts_from_zero_and_can_be_undone(viewer):
    await viewer.press("r")
    viewer.advance(2)
    assert await viewer.rows() == [("hash", "200")] and "since reset 00:02" in await viewer.text()
    await viewer.press("R")
    assert ("hash", "300") in await viewer.rows()


@on_screen()
async def test_a_screen_that_refreshes_rarely_fills_soon_after_a_reset(viewer):
    refresher = viewer.pilot.app.screen._refresher
    refresher._quick_readings_left = 0
    refresher._costs_s.extend([1.0] * 5)
    assert refresher.period_s(shows_timeline=False) == 5
    refresher.ask = lambda: None  # so that no quick reading is used up on a busy machine
    await viewer.press("r")
    await viewer.line_with("since reset")
    assert refresher.period_s(shows_timeline=False) <= 0.5


@on_screen()
async def test_a_click_opens_the_details_which_follow_the_op_as_the_order_changes(viewer):
    await viewer.pilot.click(OpTable, offset=(3, 2))
    text = await viewer.text()
    assert "hash  user, 100 calls" in text and "Calls by latency" in text
    phases = {line.split()[1]: line.split()[2] for line in (await viewer.lines())[-6:-1]}
    assert phases == {
        "infershape": "50.0%",
        "compute": "25.0%",
        "alloc": "–",
        "wait": "–",
        "other": "25.0%",
    }
    viewer.feed.seconds = 200
    viewer.advance(1)
    assert (await viewer.rows())[0][0] == "hash" and "hash  user, 20,100" in await viewer.text()


@on_screen()
async def test_the_keys_at_the_bottom_can_be_clicked(viewer):
    await viewer.pilot.click("#keys", offset=((await viewer.lines())[-1].index("help"), 0))
    assert "Filter by name" in await viewer.text()
    await viewer.press("q")
    assert "Filter by name" not in await viewer.text() and viewer.pilot.app.is_running


@on_screen()
async def test_a_baseline_adds_a_change_column_over_the_calls_since(viewer):
    await viewer.press("b")
    viewer.feed.later_call_ns = 1500
    viewer.advance(2)
    header, row = (await viewer.table())[:2]
    assert "Change" in header and row.split()[:2] == ["hash", "200"] and "+50.0%" in row
    await viewer.press("S", "S", "S")
    assert "▼Change" in (await viewer.table())[0]
    await viewer.press("B")
    assert "Change" not in await viewer.text() and "▼Ratio" in await viewer.text()


@on_screen(SimulatedAttachment)
async def test_an_attached_process_is_live_and_has_no_output_tab(viewer):
    await viewer.press("r", "o")
    viewer.advance(2)
    text = await viewer.text()
    assert "● attached" in text and "100 ops/s" in text and "Output" not in text
    viewer.feed.is_stopped = True
    viewer.advance(1)
    assert "‖ stopped" in await viewer.text()
    viewer.feed.has_ended = True
    viewer.advance(1)
    assert "■ ended" in await viewer.text() and await viewer.rows() == [("hash", "400")]


@on_screen(SimulatedAttachment)
async def test_leaving_an_attached_process_asks_nothing(viewer):
    await viewer.press("q")
    assert viewer.pilot.app.return_value is Outcome.QUIT


@on_screen(many_ops, size=(80, 27))
async def test_a_long_table_scrolls_under_its_header(viewer):
    await viewer.press("end")
    assert (await viewer.rows())[-1][0] == "op299" and "Calls" in (await viewer.table())[0]
    await viewer.press("home", "pagedown", "down", "enter")
    assert "op019  user" in await viewer.text()


@on_screen(
    lambda: SavedFeed(
        builders.profile(
            {name: totals([9]) for name in AWKWARD_NAMES},
            command=("python", "[/a]"),
            warnings=(Warn.AGENT.of(note="[/b] \x1b"),),
        )
    )
)
async def test_awkward_names_stay_text(viewer):
    await viewer.press("enter", *["down"] * len(AWKWARD_NAMES))
    text = await viewer.text()
    assert "\x1b" not in text
    for shown in (
        "[/markup] [bold]",
        "\\x1b[31mescape",
        "line\\nbreak",
        "矩阵乘法",
        "[/a]",
        "[/b]",
    ):
        assert shown in text
    await viewer.press("question_mark")
    assert "[/b] \\x1b" in await viewer.text()


@pytest.mark.parametrize("size", [(1, 1), (20, 5), (40, 12)])
def test_a_tiny_terminal_does_not_crash(size):
    @on_screen(size=size)
    async def use(viewer):
        await viewer.press("enter", "down", "g", "2", "escape", "question_mark")
        assert len(await viewer.lines()) == size[1]

    use()


def test_the_output_tab_follows_progress_bars_and_survives_odd_sequences():
    emulator = Emulator(20, 2)
    emulator.feed(b"first\r\n10%\r100%\r\n\x1b[?4m\x1b]0;title\x07\x1b[31mred\xff")
    lines = [emulator.line(y, with_cursor=False).plain.rstrip() for y in (-1, 0, 1)]
    assert lines == ["first", "100%", "red\ufffd"]
