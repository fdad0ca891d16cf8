"""The one screen: its tabs, and what each key does."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.screen import Screen
from textual.widgets import Input

from opprof.errors import OpprofError
from opprof.formats import text
from opprof.model.profile import Profile
from opprof.tui import palette
from opprof.tui.detail import DetailPane
from opprof.tui.dialogs import HelpDialog
from opprof.tui.export import export_snapshot
from opprof.tui.feed import Feed, is_live, is_running
from opprof.tui.header import Header
from opprof.tui.hints import Hint, HintBar
from opprof.tui.history import History
from opprof.tui.listing import Listing
from opprof.tui.notices import Notices
from opprof.tui.op_table import OpTable
from opprof.tui.output import OutputPane

_UPDATE_PERIOD_S = 0.5
_LINES_AROUND_A_TAB = 4
_LINES_FOR_DETAIL = 36
_LIVE_ONLY = ("window", "pause", "reset", "undo_reset", "baseline")


class MainScreen(Screen[None]):
    AUTO_FOCUS = "OpTable"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("question_mark,h,f1", "help"),
        Binding("1", "show_ops"),
        Binding("2,o", "show_output"),
        Binding("tab,shift+tab", "other_tab"),
        Binding("escape", "back"),
        Binding("slash", "filter"),
        Binding("s,right", "sort(1)"),
        Binding("S,left", "sort(-1)"),
        Binding("i", "sort(0)"),
        Binding("g", "group"),
        Binding("w", "window"),
        Binding("space,p", "pause"),
        Binding("r", "reset"),
        Binding("R", "undo_reset"),
        Binding("b", "baseline"),
        Binding("B", "clear_baseline"),
        Binding("enter,d", "detail"),
        Binding("e", "export"),
    ]

    def __init__(self, feed: Feed, baseline: Profile | None, clock: Callable[[], float]) -> None:
        super().__init__()
        self._feed = feed
        self._clock = clock
        self._history = History()
        self._listing = Listing()
        self._listing.set_baseline(baseline)
        self._is_final = False
        self._exporting = threading.Lock()
        self._header = Header(feed)
        self._tabs, self._keys = HintBar(), HintBar(id="keys")
        self._table, self._detail, self._notices = OpTable(self._listing), DetailPane(), Notices()
        self._ops_tab = Vertical(self._table, self._detail, self._notices)
        self._output = OutputPane(feed.program) if feed.program else None
        self._filter = Input(placeholder="Filter by name: Enter keeps it, Esc clears it")

    def compose(self) -> ComposeResult:
        yield from (self._header, self._tabs, self._ops_tab)
        if self._output is not None:
            yield self._output
        yield from (self._filter, self._keys)

    def on_mount(self) -> None:
        self._detail.display = self.app.size.height >= _LINES_FOR_DETAIL
        self.read_feed()
        self.set_interval(_UPDATE_PERIOD_S, self.read_feed)

    def on_resize(self) -> None:
        self._detail.set_class(self.size.height >= _LINES_FOR_DETAIL, "tall")
        if self._feed.program is not None:
            self._feed.program.resize(
                self.size.width, max(self.size.height - _LINES_AROUND_A_TAB, 1)
            )

    def read_feed(self) -> None:
        if self._is_final:
            return
        program = self._feed.program
        self._is_final = not is_running(self._feed)
        self._history.add(self._clock(), self._feed.totals())
        # A program that failed before its first op has said why, and that is what the user needs.
        if self._is_final and program and program.exit_code and not self._history.latest.ops:
            self.action_show_output()
        self._update()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "show_output":
            return self._output is not None
        return is_live(self._feed) or action not in _LIVE_ONLY

    def action_help(self) -> None:
        profile = self._history.latest
        self.app.push_screen(HelpDialog(profile.warnings, profile.lost_events))

    def action_show_ops(self) -> None:
        self._show_tab(output=False)

    def action_show_output(self) -> None:
        self._show_tab(output=True)

    def action_other_tab(self) -> None:
        self._show_tab(output=self._ops_tab.display)

    def action_back(self) -> None:
        if self._ops_tab.display and (self._filter.display or self._listing.filter):
            self._filter.value = ""
        elif self._ops_tab.display:
            self._detail.display = False
        self.action_show_ops()

    def action_filter(self) -> None:
        self.action_show_ops()
        self._filter.display, self._keys.display = True, False
        self.set_focus(self._filter)

    def action_sort(self, step: int) -> None:
        keys = list(self._listing.columns)
        self._sort_by(keys[(keys.index(self._listing.sort) + step) % len(keys)])

    def action_group(self) -> None:
        self._listing.next_grouping(self._history.latest)
        self._table.back_to_top()
        self._update()

    def action_window(self) -> None:
        self._history.next_window()
        self._update()

    def action_pause(self) -> None:
        self._history.toggle_pause()
        self._update()

    def action_reset(self) -> None:
        self.read_feed()
        self._history.reset()
        self._update()

    def action_undo_reset(self) -> None:
        self._history.undo_reset()
        self._update()

    def action_baseline(self) -> None:
        if not (shown := self._history.shown()).ops:
            self.notify("There are no figures yet to make a baseline of.", severity="warning")
            return
        self._listing.set_baseline(shown)
        # Without a reset the baseline's own calls would water down every change.
        if not self._is_final:
            self.action_reset()
        self._update()

    def action_clear_baseline(self) -> None:
        self._listing.set_baseline(None)
        self._update()

    def action_detail(self) -> None:
        self._detail.display = not self._detail.display

    def action_export(self) -> None:
        self.run_worker(self._export, thread=True)

    def on_op_table_selected(self) -> None:
        self._detail.show(self._table.selected)

    def on_op_table_opened(self) -> None:
        self._detail.display = True

    def on_op_table_header_clicked(self, message: OpTable.HeaderClicked) -> None:
        self._sort_by(message.sort_key)

    def on_input_changed(self, message: Input.Changed) -> None:
        self._listing.filter = message.value
        self._update()

    def on_input_submitted(self) -> None:
        self.action_show_ops()

    def _export(self) -> None:
        try:
            with self._exporting:
                name = export_snapshot(self._feed.profile())
        except OpprofError as error:
            self.notify(text.printable(str(error)), severity="error", markup=False)
        else:
            self.notify(f"Saved the whole run as {name}", markup=False)

    def _sort_by(self, key: str) -> None:
        self._listing.sort_by(key)
        self._table.back_to_top()
        self._update()

    def _show_tab(self, *, output: bool) -> None:
        self._filter.display, self._keys.display = False, True
        if self._output is not None:
            self._output.display, self._ops_tab.display = output, not output
        self.set_focus(self._table if self._ops_tab.display else self._output)
        self._update()

    def _update(self) -> None:
        whole, shown = self._history.latest, self._history.shown()
        self._header.show(whole, shown, self._history.rates)
        if not whole.ops:
            when_empty = [text.printable(warning) for warning in whole.warnings] or ["No ops."]
        elif shown.ops:
            when_empty = ["No op matches the filter. Esc clears it."]
        else:
            when_empty = [
                "No op has finished in this time. w changes the window; R undoes a reset."
            ]
        self._table.show(self._listing.lines(shown), when_empty)
        self._detail.show(self._table.selected)
        self._tabs.show(self._tab_hints(), self._view_summary())
        self._keys.show(self._key_hints())
        self._notices.show(whole.warnings if whole.ops else (), self._feed.program)

    def _tab_hints(self) -> list[Hint]:
        on_ops = self._ops_tab.display
        output = [Hint("2", "Output", "show_output", not on_ops)] if self._output else []
        return [Hint("1", "Ops", "show_ops", on_ops), *output]

    def _view_summary(self) -> Text:
        parts = []
        if self._history.is_paused:
            parts.append(Text(" PAUSED ", f"bold reverse {palette.WARNING}"))
        if is_live(self._feed):
            parts.append(Text(self._history.describe()))
        if self._listing.baseline is not None:
            parts.append(Text(self._listing.baseline.describe()))
        if self._listing.grouping != "op":
            parts.append(Text(f"by {self._listing.grouping}"))
        if self._listing.filter:
            parts.append(Text(f"filter: {text.printable(self._listing.filter)}", palette.WARNING))
        return Text("   ").join(parts).append(" ")

    def _key_hints(self) -> list[Hint]:
        always = [Hint("q", "quit", "app.quit"), Hint("?", "help", "help")]
        if not self._ops_tab.display:
            output = [Hint("Esc", "back to ops", "show_ops"), Hint("PgUp PgDn", "scroll")]
            typing = [*output, Hint("Typing", "goes to the program")]
            return always + output if self._is_final else typing
        hints = [
            Hint("/", "filter", "filter"),
            Hint("s", "sort", "sort(1)"),
            Hint("g", "group", "group"),
            Hint("w", "window", "window"),
            Hint("p", "resume" if self._history.is_paused else "pause", "pause"),
            Hint("⏎", "detail", "detail"),
            Hint("e", "export", "export"),
            Hint("r", "reset", "reset"),
            Hint("b", "baseline", "baseline"),
        ]
        return always + [hint for hint in hints if self.check_action(hint.action, ())]
