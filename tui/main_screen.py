"""The one screen: the lines around the tabs, and the keys that work in all of them."""

from __future__ import annotations

import string
import threading
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen

from opprof.analysis.profile import Profile
from opprof.errors import OpprofError
from opprof.formats import text
from opprof.instrument.options import GPU_COUNTERS
from opprof.session.feed import Feed, Reading, SavedFeed
from opprof.tui import palette
from opprof.tui.advice.adviser import Adviser
from opprof.tui.advice.line import AdviceLine
from opprof.tui.advice.tab import AdviceTab
from opprof.tui.dialogs import GpuCountersDialog, HelpDialog
from opprof.tui.export import export_snapshot
from opprof.tui.header.gpu import GpuHeader
from opprof.tui.header.summary import Header
from opprof.tui.header.totals import TotalsLine
from opprof.tui.header.verdict import VerdictLines
from opprof.tui.memory.tab import MemoryTab
from opprof.tui.ops.tab import OpsTab
from opprof.tui.output.tab import OutputTab
from opprof.tui.processes.tab import ProcessesTab
from opprof.tui.refreshing import Refresher
from opprof.tui.stacks.tab import StacksTab
from opprof.tui.steps.tab import StepsTab
from opprof.tui.timeline.navigator import Navigator
from opprof.tui.timeline.tab import TimelineTab
from opprof.tui.view import View
from opprof.tui.widgets.hints import Hint, HintBar
from opprof.tui.widgets.tab import Tab

_LINES_AROUND_A_TAB = 4
_STATED_PERIOD_S = 1.5  # so that a screen that changes rarely does not look stuck
_LESSER = (MemoryTab.LABEL, StacksTab.LABEL)
_LIVE_ONLY = ("window", "pause", "reset", "undo_reset")


class MainScreen(Screen[None]):
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("question_mark,h,f1", "help"),
        *(Binding(key, f"open_tab('{key}')") for key in string.digits),
        Binding("o", f"open_tab('{OutputTab.KEY}')"),
        Binding("tab", "next_tab(1)"),
        Binding("shift+tab", "next_tab(-1)"),
        Binding("escape", "back"),
        Binding("a", "all_processes"),
        Binding("w", "window"),
        Binding("space,p", "pause"),
        Binding("r", "reset"),
        Binding("R", "undo_reset"),
        Binding("e", "export"),
        Binding("m", "memory"),
        Binding("C", "gpu_counters"),
        Binding("greater_than_sign", "speed(1)"),
        Binding("less_than_sign", "speed(-1)"),
    ]

    def __init__(self, feed: Feed, baseline: Profile | None) -> None:
        super().__init__()
        self._feed = feed
        self._playback = feed.playback
        self._view = View(feed)
        self._exporting = threading.Lock()
        self._header = Header(feed)
        self._gpu_header = GpuHeader()
        self._verdict = VerdictLines()
        self._totals = TotalsLine()
        self._adviser = Adviser(self._view)
        self._advice_line = AdviceLine()
        self._tab_bar = HintBar(id="tabs")
        self._keys = HintBar(id="keys")
        navigator = Navigator(self._view)
        self._charts = navigator.source
        self._refresher = Refresher(
            self._view, self._prepare, lambda reading: self.call_later(self.read_feed, reading)
        )
        tabs = [OpsTab(navigator, baseline), TimelineTab(navigator), ProcessesTab(self._view)]
        if feed.program is not None:
            tabs.append(OutputTab(self._view, feed.program))
        tabs += StacksTab(self._view), StepsTab(self._view), AdviceTab(self._view, self._adviser)
        self._memory_tab = MemoryTab(self._view)
        tabs.append(self._memory_tab)
        self._tabs = {tab.KEY: tab for tab in tabs}
        self._tab = tabs[0]

    def compose(self) -> ComposeResult:
        yield from (self._header, self._verdict, self._advice_line, self._totals, self._gpu_header)
        yield from (self._tab_bar, *self._tabs.values(), self._keys)

    def on_mount(self) -> None:
        self._bring_to_front(self._tab)
        self.read_feed()
        self.set_timer(self._view.reading_period_s, self._keep_reading)

    def _keep_reading(self) -> None:
        if not self._view.is_final:
            self.set_timer(self._view.reading_period_s, self._keep_reading)
            self._refresher.ask_if_due(shows_timeline=isinstance(self._tab, TimelineTab))

    def _prepare(self, reading: Reading) -> None:
        """Runs on a worker thread, and does the slow part of showing a reading."""
        self._view.prepare(reading.totals)
        self._charts.prepare(reading)

    def on_resize(self) -> None:
        self._show_verdict()
        self._show_bars()
        if self._feed.program is not None:
            self._feed.program.resize(
                self.size.width, max(self.size.height - _LINES_AROUND_A_TAB, 1)
            )

    def on_tab_changed(self) -> None:
        self._update()

    def on_lane_area_picked(self) -> None:
        self.action_open_tab(TimelineTab.KEY)

    def on_steps_tab_opened(self, message: StepsTab.Opened) -> None:
        self.app.push_screen(_StepScreen(message.title, message.profile))

    def read_feed(self, reading: Reading | None = None) -> None:
        """Shows a reading, by default the feed's latest."""
        view = self._view
        if view.is_final:
            return
        if self._playback:
            self._playback.tick(is_paused=view.history.is_paused)
            if view.history.is_paused:
                return
        if reading is None or not self._feed.is_recording:
            reading = self._feed.latest
        view.is_final = reading.is_last
        view.history.add(reading.time_s, reading.totals)
        program = self._feed.program
        # A program that failed before its first op has said why, and that is what the user needs.
        if view.is_final and program and program.exit_code and not reading.totals.ops:
            self._bring_to_front(self._tabs[OutputTab.KEY])
        self._update()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self._feed.is_live or action not in _LIVE_ONLY

    def action_help(self) -> None:
        profile = self._view.history.latest
        self.app.push_screen(
            HelpDialog(self._tab, list(self._tabs), profile.warnings, profile.lost_events)
        )

    def action_gpu_counters(self) -> None:
        def answer(is_wanted: bool | None) -> None:
            if is_wanted:
                self._feed.switch_on(GPU_COUNTERS)

        if self._feed.is_recording and self._view.history.latest.gpu:
            self.app.push_screen(GpuCountersDialog(), answer)
        else:
            self.notify("Counters can be sampled only while a program's GPU work is recorded.")

    def action_memory(self) -> None:
        self._memory_tab.follow_tensors()
        self.action_open_tab(MemoryTab.KEY)

    def action_open_tab(self, key: str) -> None:
        if key in self._tabs:
            self._bring_to_front(self._tabs[key])
            self._update()

    def action_next_tab(self, step: int) -> None:
        keys = list(self._tabs)
        self.action_open_tab(keys[(keys.index(self._tab.KEY) + step) % len(keys)])

    def action_back(self) -> None:
        if self._tab.go_back():
            self._update()
        elif self._view.only is not None and not isinstance(self._tab, OutputTab):
            self.action_all_processes()
        else:
            self.action_open_tab(OpsTab.KEY)

    def action_all_processes(self) -> None:
        self._view.only = None
        self._update()

    def action_window(self) -> None:
        self._view.history.next_window()
        self._update()

    def action_pause(self) -> None:
        self._view.history.toggle_pause()
        self._update()

    def action_reset(self) -> None:
        self._feed.refresh(lambda: self.call_later(self._reset))

    def _reset(self) -> None:
        self.read_feed()
        self._view.history.reset()
        self._refresher.note_reset()
        self._update()

    def action_undo_reset(self) -> None:
        self._view.history.undo_reset()
        self._update()

    def action_speed(self, step: int) -> None:
        if self._playback:
            self._playback.change_speed(step)
            self._update()

    def action_export(self) -> None:
        self._feed.refresh(lambda: self.call_later(self.run_worker, self._export, thread=True))

    def _export(self) -> None:
        try:
            with self._exporting:
                whole = self._playback.saved if self._playback else self._feed.latest.profile()
                name = export_snapshot(whole)
        except OpprofError as error:
            self.notify(text.printable(str(error)), severity="error", markup=False)
        else:
            self.notify(f"Saved the whole run as {name}", markup=False)

    def _bring_to_front(self, tab: Tab) -> None:
        self._tab.display = False
        self._tab = self._keys.target = tab
        tab.display = True
        self.set_focus(tab.main_widget)

    def _update(self) -> None:
        view = self._view
        view.recompute()
        self._header.show(view.narrowed(view.history.latest), view.shown, view.rates)
        self._totals.show(view.narrowed(view.history.latest), view.shown)
        self._gpu_header.show(view.narrowed(view.history.latest))
        self._show_verdict()
        self._adviser.update(lambda: self.call_later(self._show_advice))
        self._show_advice()
        self._tab.show()
        self._show_bars()
        if self._charts.needs_reading:
            self._refresher.ask()

    def _show_bars(self) -> None:
        tabs = [
            Hint(key, tab.LABEL, f"open_tab('{key}')", tab is self._tab)
            for key, tab in self._tabs.items()
        ]
        settings = self._settings()
        # A filter or a pause that is out of sight would make the figures look wrong.
        # The labels of lesser tabs go first, and otherwise those on the right.
        for at in sorted(range(len(tabs)), key=lambda at: (tabs[at].label not in _LESSER, -at)):
            width = sum(tab.text().cell_len for tab in tabs) + settings.cell_len
            if width >= self.size.width and not tabs[at].active:
                tabs[at] = tabs[at]._replace(label="")
        self._tab_bar.show(tabs, settings)
        self._keys.show(self._key_hints())

    def _show_verdict(self) -> None:
        # The Output tab has as many lines as the program was told that its terminal has.
        self._verdict.display = not isinstance(self._tab, OutputTab)
        # Whether one process is stuck cannot be told without the others.
        whole, shown = self._view.every_process, self._view.shown
        self._verdict.show(whole if whole.hang or shown.hang else shown)

    def _show_advice(self) -> None:
        is_hidden = isinstance(self._tab, OutputTab | AdviceTab)
        self._advice_line.show(() if is_hidden else self._adviser.advice)
        if isinstance(self._tab, AdviceTab):
            self._tab.show()

    def _settings(self) -> Text:
        parts = self._tab.settings()
        period_s = self._refresher.period_s(shows_timeline=isinstance(self._tab, TimelineTab))
        if period_s >= _STATED_PERIOD_S and not isinstance(self._tab, OutputTab):
            parts.append(Text(f"every {period_s:.0f} s", palette.FAINT))
        if process := self._view.chosen_process:
            name = f"pid {process.pid}"
            if process.rank is not None and not self._view.is_worker(process):
                name = f"rank {process.rank}"
            parts.insert(0, Text(f" only {name} ", f"bold reverse {palette.WARNING}"))
        if self._view.history.is_paused:
            parts.insert(0, Text(" PAUSED ", f"bold reverse {palette.WARNING}"))
        return Text("  ").join(parts).append(" ")

    def _key_hints(self) -> list[Hint]:
        hints = [Hint("q", "quit", "app.quit"), Hint("?", "help", "screen.help")]
        if self._view.only is not None:
            hints.append(Hint("a", "all processes", "screen.all_processes"))
        if self._playback and not self._view.is_final:
            hints.append(Hint("< >", "speed", "screen.speed(1)"))
        if self._tab.takes_typing:
            hints.clear()
        return [
            hint
            for hint in hints + self._tab.hints()
            if self.check_action(hint.action.removeprefix("screen."), ())
            and self._tab.check_action(hint.action, ())
        ]


class _StepScreen(MainScreen):
    """One kept step, over the screen of the whole run, which goes on reading."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("q", "app.pop_screen")]

    def __init__(self, title: str, step: Profile) -> None:
        super().__init__(SavedFeed(step), None)
        self._title = title
        self._tabs = {key: self._tabs[key] for key in (OpsTab.KEY, TimelineTab.KEY)}
        self._tab = self._tabs[TimelineTab.KEY]

    def action_back(self) -> None:
        if self._tab.go_back():
            self._update()
        else:
            self.app.pop_screen()

    def _show_verdict(self) -> None:
        """Shows nothing: the scheduler is not read often enough to judge one step."""

    def _show_advice(self) -> None:
        """Shows nothing: advice is about what a program repeats."""

    def _settings(self) -> Text:
        return (
            Text(f" {self._title} ", f"bold reverse {palette.WARNING}") + " " + super()._settings()
        )

    def _key_hints(self) -> list[Hint]:
        return [Hint("Esc", "back", "app.pop_screen"), *super()._key_hints()[1:]]
