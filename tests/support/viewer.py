"""Drives the screen without a terminal, with chosen figures and a clock that the test moves."""

import asyncio
import html
import re

from rich.cells import set_cell_size

from opprof.model.keys import OpKey, OpName
from opprof.session.feed import Feed, Reading
from opprof.tui.app import OpprofApp
from opprof.tui.ops.table import OpTable
from tests.support import builders
from tests.support.builders import totals

_SVG_TEXT = re.compile(r'<text [^>]* x="([\d.]+)"[^>]*-line-(\d+)\)">(.*?)</text>', re.DOTALL)
_SVG_CELL_WIDTH = 12.2


def screenshot_lines(app):
    """Returns the text of each line on the screen, from Textual's SVG screenshot."""
    lines = [""] * app.size.height
    for x, row, text in _SVG_TEXT.findall(app.export_screenshot(simplify=True)):
        before = set_cell_size(lines[int(row)], round(float(x) / _SVG_CELL_WIDTH))
        lines[int(row)] = before + html.unescape(text.replace("&#160;", " "))
    return [set_cell_size(line, app.size.width) for line in lines]


class SimulatedRun(Feed):
    """A feed and its program. Each second adds 100 calls of `hash`; `fc` ran once at the start."""

    exit_code = None
    has_ended = False
    is_live = True

    def __init__(self):
        self.program = self
        self.seconds = 1
        self.later_call_ns = 1000

    @property
    def is_running(self):
        return not self.has_ended

    @property
    def latest(self):
        profile = self.totals()
        return Reading(self.seconds, profile, lambda: profile, self.has_ended)

    def totals(self):
        ops = {
            "hash": totals(
                [1000] * 100 + [self.later_call_ns] * 100 * (self.seconds - 1),
                infershape=0.5,
                compute=0.25,
            ),
            OpKey(OpName("fc", "user"), 1, "load"): totals([9_000_000]),
        }
        return builders.profile(ops, end_ns=self.seconds * 10**9)

    def output_since(self, position, at_most=None):
        return b"", 0

    def resize(self, columns, lines):
        pass


class SimulatedAttachment(SimulatedRun):
    def __init__(self):
        super().__init__()
        self.program = None


class Viewer:
    def __init__(self, pilot, feed):
        self.pilot, self.feed, self.press = pilot, feed, pilot.press

    async def lines(self):
        await self.pilot.pause()
        return screenshot_lines(self.pilot.app)

    async def text(self):
        return "\n".join(await self.lines())

    async def line_with(self, word):
        lines = await self.lines()
        found = [line for line in lines if word in line]
        assert found, "\n".join([f"{word} is not in:", *lines])
        return found[0]

    async def click_on(self, word, **options):
        y, line = next((y, line) for y, line in enumerate(await self.lines()) if word in line)
        await self.pilot.click(offset=(line.index(word), y), **options)

    async def table(self):
        """The op table's lines, the titles first."""
        lines = await self.lines()
        region = self.pilot.app.screen.query_one(OpTable).region
        return lines[region.y : region.bottom]

    async def rows(self):
        """Each op's name and calls."""
        return [tuple(line.split()[:2]) for line in (await self.table())[1:] if line.strip()]

    def advance(self, seconds):
        for _ in range(seconds):
            self.feed.seconds += 1
            self.pilot.app.screen.read_feed()


def on_screen(make_feed=SimulatedRun, size=(80, 24)):
    def decorate(test):
        async def main():
            feed = make_feed()
            app = OpprofApp(feed)
            async with app.run_test(size=size) as pilot:
                await test(Viewer(pilot, feed))

        return lambda: asyncio.run(main())

    return decorate
