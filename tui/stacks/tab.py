"""The tab with the flame graph, and its keys."""

from __future__ import annotations

from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.widgets import Input

from opprof.analysis.stacks.flame import Detail, FrameFilter, flame
from opprof.formats import text
from opprof.instrument.options import STACKS
from opprof.model.stacks import Stacks
from opprof.tui import palette
from opprof.tui.stacks.caption import Caption
from opprof.tui.stacks.flame_graph import FlameGraph
from opprof.tui.view import View
from opprof.tui.widgets.hints import Hint
from opprof.tui.widgets.notices import Notices
from opprof.tui.widgets.searchable_tab import SEARCH_BINDING, SEARCH_HINTS, SearchableTab

_SETTINGS = {"idle_threads": "idle", "by_line": "lines"}
_FRAMES: dict[FrameFilter, str] = {"none": "", "libraries": "library frames", "all": "all frames"}


class StacksTab(SearchableTab):
    KEY, LABEL = "5", "Stacks"
    KEY_HELP = (
        ("s", "Start sampling Python stacks with py-spy"),
        ("↑ ↓ ← →", "Move the selection (◆). Or click; the wheel scrolls"),
        ("Enter  ⌫  0", "Zoom to it, as a double click does; go back; show all"),
        ("/  n  N", "Search by name; select the next or previous match (*)"),
        ("i", "Include idle threads: those with no op and hardly any CPU time"),
        ("l", "A box for each line, rather than each function"),
        ("f", "Add libraries' frames, then the framework's. Fewer ops are placed"),
        ("≈  ╱╱╱  ???", "From samples; between ops; not known whether in an op"),
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("s", "start"),
        Binding("up,k", "down(-1)"),
        Binding("down,j", "down(1)"),
        Binding("left", "across(-1)"),
        Binding("right", "across(1)"),
        Binding("enter,z", "zoom"),
        Binding("backspace", "zoom_out"),
        Binding("0,home", "whole"),
        SEARCH_BINDING,
        Binding("n", "match(1)"),
        Binding("N", "match(-1)"),
        Binding("i", "idle"),
        Binding("l", "lines"),
        Binding("f", "frames"),
    ]

    def __init__(self, view: View) -> None:
        self._graph = FlameGraph()
        self._caption = Caption()
        self._notices = Notices()
        self._detail = Detail(frames="none")
        self._drawn: tuple[dict[str, Stacks], Detail] | None = None
        self._has_started = False
        super().__init__(view, self._graph, self._caption, self._notices, verb="Search")

    def show(self) -> None:
        graph, sampled = self._graph, self._sampled()
        if self._drawn != (sampled, self._detail):
            self._drawn, graph.root = (sampled, self._detail), flame(sampled, self._detail)
        graph.why_empty = self._why_empty(list(sampled.values()))
        graph.redraw()
        rates = "/".join(map(str, sorted({each.rate_hz for each in sampled.values()})))
        self._caption.show(
            graph.selection,
            graph.root,
            f"sampled at {rates} Hz",
            has_more_frames=self._detail.frames != "none",
        )
        self._notices.show(self.view.history.latest.warnings, None)

    def hints(self) -> list[Hint]:
        graph = self._graph
        if self.takes_typing:
            return SEARCH_HINTS
        if self._is_off:
            return [Hint("s", "start sampling", "start")]
        return [
            Hint("⏎", "zoom", "zoom"),
            *([] if graph.zoomed is graph.root else [Hint("⌫", "back", "zoom_out")]),
            Hint("n", "next", "match(1)") if graph.search else Hint("/", "search", "search"),
            Hint("i", "idle", "idle"),
            Hint("l", "lines", "lines"),
            Hint("f", "frames", "frames"),
            self.pause_hint(),
            Hint("w", "window", "screen.window"),
            Hint("↑↓←→", "move", "down(1)"),
        ]

    def settings(self) -> list[Text]:
        graph = self._graph
        words = [name for field, name in _SETTINGS.items() if getattr(self._detail, field)]
        words += filter(None, [_FRAMES[self._detail.frames]])
        if graph.search and graph.root.time_ns:
            share = sum(box.time_ns for box in graph.found()) / graph.root.time_ns
            words.insert(0, f"{text.printable(graph.search)}: {text.estimate(share)}")
        return [*(Text(each, palette.WARNING) for each in words), *super().settings()]

    def go_back(self) -> bool:
        if self._search.display or self._graph.search:
            self._search.value = self._graph.search = ""
            self.on_input_submitted()
            return True
        return self._graph.zoom_out()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "start":
            return self._is_off and self.view.feed.is_recording
        return super().check_action(action, parameters)

    def action_start(self) -> None:
        self._has_started = self.view.feed.switch_on(STACKS)
        self.changed()

    def action_down(self, step: int) -> None:
        self._graph.move_down(step)
        self.changed()

    def action_across(self, step: int) -> None:
        self._graph.move_across(step)
        self.changed()

    def action_zoom(self) -> None:
        self._graph.zoom_in()
        self.changed()

    def action_zoom_out(self) -> None:
        self._graph.zoom_out()
        self.changed()

    def action_whole(self) -> None:
        self._graph.zoom_out(fully=True)
        self.changed()

    def action_match(self, step: int) -> None:
        graph = self._graph
        if found := graph.found():
            place = found.index(graph.selection) + step if graph.selection in found else 0
            graph.select(found[place % len(found)])
        self.changed()

    def action_idle(self) -> None:
        self._set_detail(self._detail._replace(idle_threads=not self._detail.idle_threads))

    def action_lines(self) -> None:
        self._set_detail(self._detail._replace(by_line=not self._detail.by_line))

    def action_frames(self) -> None:
        order = list(_FRAMES)
        following = order[(order.index(self._detail.frames) + 1) % len(order)]
        self._set_detail(self._detail._replace(frames=following))

    def on_input_changed(self, message: Input.Changed) -> None:
        self._graph.search = message.value
        self.changed()

    def on_input_submitted(self) -> None:
        self.close_search()
        self.action_match(0)

    def _set_detail(self, detail: Detail) -> None:
        self._detail = detail
        self.show()  # at once, as the next key may move in the new tree
        self.changed()

    @property
    def _is_off(self) -> bool:
        processes = self.view.history.latest.processes if self.view.history.count else ()
        return not self._has_started and not any(each.stacks for each in processes)

    def _sampled(self) -> dict[str, Stacks]:
        sampled: dict[str, Stacks] = {}
        processes = [each for each in self.view.shown.processes if each.stacks]
        with_hosts = len({each.host for each in processes}) > 1
        for process in processes:
            host = f"{process.host}: " if with_hosts else ""
            name = host + self.view.name_of(process)
            if name in sampled:  # the process was attached to again, or has run another program
                name += f", part {sum(each.startswith(name) for each in sampled) + 1}"
            assert process.stacks is not None
            sampled[name] = process.stacks
        return sampled

    def _why_empty(self, sampled: list[Stacks]) -> str:
        if self.view.feed.playback:
            return "A replay has no stacks. Open the file without --replay."
        if self._is_off and self.view.feed.is_recording:
            return "Press s to start sampling Python stacks with py-spy."
        if self._is_off:
            return "No stacks were sampled. Record with --stacks."
        if problem := next((each.problem for each in sampled if each.problem), ""):
            return text.printable(problem)
        if any(each.times_ns for each in sampled):
            return "All threads were idle. Press i to include them."
        if self.view.history.is_paused:
            return "There were no samples yet. Press p to resume."
        if self.view.feed.is_recording:
            return "Waiting for samples. They come every 2 s, from the first op on."
        return "There are no samples in this time. py-spy takes about 0.2 s to start."
