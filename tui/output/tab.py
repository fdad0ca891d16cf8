"""The tab that shows the program's terminal, and types into it."""

from __future__ import annotations

from typing import ClassVar

from rich.text import Text
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Size

from opprof.session.feed import Program
from opprof.tui.output.emulator import Emulator
from opprof.tui.view import View
from opprof.tui.widgets.drawing import Lines
from opprof.tui.widgets.hints import Hint
from opprof.tui.widgets.tab import Tab

# Emulation is slow, so only the end of a flood is shown. All of it is printed when opprof exits.
_REPLAYED_BYTES = 96 << 10
_MAX_BYTES_PER_UPDATE = 16 << 10
_UPDATE_PERIOD_S = 0.05
_WHEEL_LINES = 3

_KEY_BYTES = {
    "enter": b"\r",
    "backspace": b"\x7f",
    "up": b"\x1b[A",
    "down": b"\x1b[B",
    "right": b"\x1b[C",
    "left": b"\x1b[D",
    "home": b"\x1b[H",
    "end": b"\x1b[F",
    "delete": b"\x1b[3~",
}
# Ctrl-Z would stop the program, with no shell there to resume it.
_NOT_TYPED = ("escape", "ctrl+z")


class OutputTab(Tab):
    KEY, LABEL = "4", "Output"

    def __init__(self, view: View, program: Program) -> None:
        self._pane = OutputPane(program)
        super().__init__(view, self._pane)

    @property
    def takes_typing(self) -> bool:
        return not self.view.is_final

    def hints(self) -> list[Hint]:
        hints = [Hint("Esc", "back to ops", "screen.open_tab('1')"), Hint("PgUp PgDn", "scroll")]
        return [*hints, Hint("Typing", "goes to the program")] if self.takes_typing else hints

    def settings(self) -> list[Text]:
        return []


class OutputPane(Lines, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("pageup", "page(1)"),
        Binding("pagedown", "page(-1)"),
        Binding("up", "scroll_back(1)"),
        Binding("down", "scroll_back(-1)"),
    ]

    def __init__(self, program: Program) -> None:
        super().__init__()
        self._program = program
        self._emulator: Emulator | None = None
        self._position = 0
        self._lines_back = 0

    def on_mount(self) -> None:
        self._timer = self.set_interval(_UPDATE_PERIOD_S, self._catch_up, pause=True)

    def on_show(self) -> None:
        self._timer.resume()

    def on_hide(self) -> None:
        self._timer.pause()
        self._emulator = None

    def draw(self, width: int, height: int) -> list[Text]:
        if self._emulator is None or self.size != Size(
            self._emulator.columns, self._emulator.lines
        ):
            self._emulator = Emulator(width, height)
            self._position = self._lines_back = 0
            self._feed(self._emulator, _REPLAYED_BYTES)
        with_cursor = not self._program.has_ended
        lines = range(-self._lines_back, height - self._lines_back)
        return [self._emulator.line(y, with_cursor=with_cursor) for y in lines]

    def action_scroll_back(self, lines: int) -> None:
        if self._emulator is not None:
            self._lines_back = min(max(self._lines_back + lines, 0), self._emulator.scrollback)
            self.redraw()

    def action_page(self, pages: int) -> None:
        self.action_scroll_back(pages * (self.size.height - 1))

    def on_mouse_scroll_up(self) -> None:
        self.action_scroll_back(_WHEEL_LINES)

    def on_mouse_scroll_down(self) -> None:
        self.action_scroll_back(-_WHEEL_LINES)

    def on_key(self, event: events.Key) -> None:
        keys = _KEY_BYTES.get(event.key) or (event.character or "").encode()
        if keys and event.key not in _NOT_TYPED and not self._program.has_ended:
            event.stop()
            event.prevent_default()
            self._type(keys)

    def on_paste(self, event: events.Paste) -> None:
        if not self._program.has_ended:
            self._type(event.text.encode())

    def _type(self, keys: bytes) -> None:
        self.action_scroll_back(-self._lines_back)
        if not self._program.type(keys):
            self.notify("The program is not reading its input.", severity="warning")

    def _catch_up(self) -> None:
        if self._emulator is None:
            return
        position, scrolled = self._position, self._emulator.lines_scrolled
        self._feed(self._emulator, _MAX_BYTES_PER_UPDATE)
        if self._position != position:
            # Someone who has scrolled back keeps looking at the same lines.
            moved = self._emulator.lines_scrolled - scrolled
            self.action_scroll_back(moved if self._lines_back else 0)

    def _feed(self, emulator: Emulator, at_most: int) -> None:
        output, end = self._program.output_since(self._position, at_most)
        if skipped := end - self._position - len(output):
            emulator.feed(f"\x1b[0m\r\n[opprof: {skipped:,} bytes are not shown here]\r\n".encode())
        emulator.feed(output)
        self._position = end
