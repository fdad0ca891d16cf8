"""The application, and the ways of leaving it."""

from __future__ import annotations

import asyncio
import enum
import os
import signal
from typing import ClassVar

from textual.app import App
from textual.binding import Binding, BindingType

from opprof.analysis.profile import Profile
from opprof.session.feed import Feed
from opprof.tui.dialogs import QuitDialog
from opprof.tui.main_screen import MainScreen


class Outcome(enum.Enum):
    QUIT = enum.auto()  # with no program of ours running; an attached process runs on
    END_PROGRAM = enum.auto()
    SIGNALLED = enum.auto()  # the screen was told to go, which is not the program's concern


class OpprofApp(App[Outcome]):
    TITLE = "opprof"
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [Binding("q,ctrl+c,ctrl+q", "quit")]

    def __init__(self, feed: Feed, baseline: Profile | None = None) -> None:
        # Given NO_COLOR, Textual draws in greys, unless it is told to use the terminal's colours.
        super().__init__(ansi_color=bool(os.environ.get("NO_COLOR")))
        self._feed = feed
        self._baseline = baseline
        self.signal_number = 0

    def get_default_screen(self) -> MainScreen:
        return MainScreen(self._feed, self._baseline)

    def on_mount(self) -> None:
        if self.is_headless:
            return
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
            if signal.getsignal(number) != signal.SIG_IGN:
                loop.add_signal_handler(number, self._leave_for, number)
        # After a SIGSTOP, Textual's own handler starts a second input thread, which blocks exit.
        for number in (signal.SIGTSTP, signal.SIGCONT):
            loop.add_signal_handler(number, self._retake_terminal, number)

    async def action_quit(self) -> None:
        if self._feed.program is None or self._feed.program.has_ended:
            self.exit(Outcome.QUIT)
        elif not isinstance(self.screen, QuitDialog):
            self.push_screen(QuitDialog(), self._answer_quit)

    def _answer_quit(self, end_program: bool | None) -> None:
        if end_program:
            self.exit(Outcome.END_PROGRAM)

    def _leave_for(self, signal_number: int) -> None:
        self.signal_number = signal_number
        self.exit(Outcome.SIGNALLED)

    def _retake_terminal(self, signal_number: int) -> None:
        with self.suspend():
            if signal_number == signal.SIGTSTP:
                os.kill(os.getpid(), signal.SIGSTOP)
