"""The best advice, in one line under the verdict."""

from __future__ import annotations

from collections.abc import Sequence

from rich.text import Text

from opprof.analysis.advice import Advice
from opprof.formats.text.advice import headline
from opprof.tui import palette
from opprof.tui.advice.tab import AdviceTab
from opprof.tui.widgets.drawing import Lines, spread


class AdviceLine(Lines):
    DEFAULT_CSS = "AdviceLine { height: 0; }"
    _advice: Sequence[Advice] = ()

    def show(self, advice: Sequence[Advice]) -> None:
        if advice != self._advice:
            self._advice = advice
            self.set_height(1 if advice else 0)
            self.redraw()

    def draw(self, width: int, height: int) -> list[Text]:
        if not self._advice:
            return []
        best, *others = self._advice
        line = Text(f" {headline(best, width - 1)}", palette.ACCENT)
        more = f"{len(others)} more in Advice" if others else "The fix is in Advice"
        for hint in (f"  {more} ", f"  +{len(others)} " if others else ""):
            if line.cell_len + len(hint) <= width:
                break
        return [spread(line, Text(hint, palette.FAINT), width)]

    async def on_click(self) -> None:
        await self.run_action(f"screen.open_tab('{AdviceTab.KEY}')")
