"""The tab that lists the processes, and narrows the other tabs to one."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.widgets import Static

from opprof.analysis.findings import lag_finding, no_lag_finding
from opprof.formats import text
from opprof.formats.report.collectives import collective_cells
from opprof.formats.report.table import aligned
from opprof.session.follow.feed import Follower
from opprof.tui import palette
from opprof.tui.processes.nodes import node_text
from opprof.tui.processes.stall import stall_text
from opprof.tui.processes.table import ProcessTable
from opprof.tui.view import View
from opprof.tui.widgets.hints import Hint
from opprof.tui.widgets.tab import Tab

_MAX_COMMAND_LENGTH = 400
_LINES_PER_NODE = 7


class ProcessesTab(Tab):
    KEY, LABEL = "3", "Processes"
    KEY_HELP = (("↑ ↓ Enter", "Narrow the other tabs to one process. Or click it"),)
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "choose")]

    def __init__(self, view: View) -> None:
        self._table = ProcessTable()
        self._about = Static()
        self._lag = Static()
        self._collectives = Static(id="collectives")
        self._stall = Static(id="stall")
        self._files = Static()
        self._files.styles.max_height = "50%"
        self._subject: Sequence[object] = (None,)
        panes = self._files, self._stall, self._collectives, self._about, self._lag
        super().__init__(view, self._table, *panes)

    def show(self) -> None:
        view, files = self.view, self._file_table()
        self._files.display = bool(files)
        self._files.update(files)
        subject = view.history.latest, view.listed, view.only, self._table.selected
        # Between two saves of a job that is followed, only the ages change.
        if files and all(map(operator.is_, subject, self._subject)):
            return self._table.show_ages(view)
        self._subject = subject
        self._table.show(view)
        is_stuck = self.view.every_process.hang is not None  # then the stacks need the room
        self._table.styles.height = len(self.view.listed) + 2 if is_stuck else None
        self._table.styles.max_height = "50%" if is_stuck else None
        self._stall.styles.height = "1fr" if is_stuck else None
        self._stall.styles.max_height = "100%" if is_stuck else "50%"
        for line, content in (
            (self._stall, stall_text(self.view, self._table.selected)),
            (self._collectives, Text() if is_stuck else self._collective_table()),
            (self._about, self._about_selected()),
            (self._lag, Text() if is_stuck else self._lag_line()),
        ):
            line.display = bool(content)
            line.update(content)

    def hints(self) -> list[Hint]:
        return [
            Hint("⏎", "show only this one", "choose"),
            Hint("w", "window", "screen.window"),
            self.pause_hint(),
            Hint("r", "reset", "screen.reset"),
            Hint("e", "export", "screen.export"),
        ]

    def action_choose(self) -> None:
        selected = self._table.selected
        self.view.only = None if selected == self.view.only else selected
        self.changed()

    def on_row_list_opened(self) -> None:
        self.action_choose()

    def on_row_list_selected(self) -> None:
        self.show()

    def _file_table(self) -> Text:
        feed = self.view.feed
        if not (isinstance(feed, Follower) and (nodes := feed.job.nodes)):
            return Text()
        return node_text(nodes, feed.clock(), max(self.app.size.height // _LINES_PER_NODE, 2))

    def _collective_table(self) -> Text:
        if not (rows := self.view.shown.collectives):
            return Text()
        titles, *lines = aligned(collective_cells(rows))
        return Text.assemble((titles, "bold"), *(f"\n{line}" for line in lines), no_wrap=True)

    def _about_selected(self) -> Text:
        """Describes the selected process, with what the table has no room for."""
        for process in self.view.listed:
            if process.id == self._table.selected:
                versions = (f"{name} {version}" for name, version in process.frameworks.items())
                seen = f"seen for {text.duration(process.end_ns - process.start_ns)}"
                facts = ", ".join(filter(None, (process.host, *versions, seen)))
                command = text.command_line(process.command)[:_MAX_COMMAND_LENGTH]
                return Text.assemble(command, (f"   {text.printable(facts)}", palette.FAINT))
        return Text()

    def _lag_line(self) -> Text:
        view = self.view
        if view.lag is not None:
            return Text(f"! {lag_finding(view.lag).text}", palette.WARNING)
        ranks = [each for each in view.listed if each.id in view.ranks]
        return Text(no_lag_finding(ranks).text if len(ranks) > 1 else "", palette.FAINT)
