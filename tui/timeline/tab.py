"""The Timeline tab, and its keys."""

from __future__ import annotations

from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType

from opprof.tui.timeline.canvas import Canvas
from opprof.tui.timeline.inspector import Inspector
from opprof.tui.timeline.navigator import Navigator
from opprof.tui.widgets.hints import Hint
from opprof.tui.widgets.notices import Notices
from opprof.tui.widgets.tab import Tab

ZOOM_BINDINGS = (Binding("plus,equals_sign", "zoom(2)"), Binding("minus,underscore", "zoom(0.5)"))

_FAR = 1 << 60
_LINES_FOR_TALL_INSPECTOR = 36


class TimelineTab(Tab):
    KEY, LABEL = "2", "Timeline"
    KEY_HELP = (
        ("+  -  0", "Zoom in, out, or to the whole run. Or turn the wheel"),
        ("← → PgUp PgDn", "Pan, which pauses. Or drag. End goes back to the present"),
        ("↑ ↓  v", "Choose a lane; show all lanes, even if they must scroll"),
        ("n  N", "Select the lane's next or previous event. Or click one"),
        ("g  G", "Select the GPU's longest idle gaps in view, one by one"),
        ("l", "From GPU work to the op that launched it (◇), and back"),
        ("Enter  ⌫", "Zoom to the selection (◆); go back to before that"),
        ("▁▃▅▇  ╱╱╱", "How busy a cell is; events there were lost or have expired"),
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        *ZOOM_BINDINGS,
        Binding("left", "pan(-0.2)"),
        Binding("right", "pan(0.2)"),
        Binding("pageup,shift+left", "pan(-1)"),
        Binding("pagedown,shift+right", "pan(1)"),
        Binding("home", f"pan(-{_FAR})"),
        Binding("end", "go_to_end"),
        Binding("0", "whole_run"),
        Binding("up,k", "lane(-1)"),
        Binding("down,j", "lane(1)"),
        Binding("n,full_stop", "event(1)"),
        Binding("N,comma", "event(-1)"),
        Binding("g", "gap(1)"),
        Binding("G", "gap(-1)"),
        Binding("l", "counterpart"),
        Binding("enter,z", "frame"),
        Binding("backspace", "earlier_place"),
        Binding("v", "all_lanes"),
    ]

    def __init__(self, navigator: Navigator) -> None:
        self._navigator = navigator
        self._canvas = Canvas(navigator)
        self._inspector = Inspector(navigator)
        self._notices = Notices()
        super().__init__(navigator.view, self._canvas, self._inspector, self._notices)

    def on_resize(self) -> None:
        self._inspector.set_class(self.app.size.height >= _LINES_FOR_TALL_INSPECTOR, "tall")

    def show(self) -> None:
        self._navigator.update()
        self._inspector.set_class(not self._navigator.chart.devices, "low")
        self._canvas.redraw()
        self._inspector.redraw()
        self._notices.show(self.view.history.latest.warnings, None)

    def hints(self) -> list[Hint]:
        navigator = self._navigator
        on_gpu = bool(navigator.chart.devices)
        selected = [Hint("⏎", "zoom to it", "frame")]
        if on_gpu:
            selected.append(Hint("l", "launch", "counterpart"))
        return [
            Hint("+ -", "zoom", "zoom(2)"),
            Hint("← →", "pan", "pan(-0.2)"),
            self.pause_hint(),
            *(selected if navigator.selection else []),
            *([Hint("g", "gap", "gap(1)")] if on_gpu else []),
            Hint("n", "next", "event(1)"),
            Hint("0", "whole run", "whole_run"),
            Hint("↑ ↓", "lane", "lane(1)"),
            Hint("⌫", "back", "earlier_place"),
            Hint("v", "fewer lanes" if self._canvas.shows_all else "all lanes", "all_lanes"),
        ]

    def settings(self) -> list[Text]:
        """Shows the window only if one is set, as here it applies to the header alone."""
        return [] if self.view.history.shows_whole_run else super().settings()

    def go_back(self) -> bool:
        had_selection = self._navigator.selection is not None
        self._navigator.selection = None
        return had_selection

    def action_zoom(self, factor: float) -> None:
        self._navigator.zoom(factor)
        self.changed()

    def action_pan(self, screens: float) -> None:
        self._navigator.pan(screens)
        self.changed()

    def action_go_to_end(self) -> None:
        self._navigator.pan(_FAR)
        if self.view.history.is_paused:
            self.view.history.toggle_pause()
        self.changed()

    def action_whole_run(self) -> None:
        self._navigator.show_whole_run()
        self.changed()

    def action_lane(self, step: int) -> None:
        self._canvas.move_cursor(step)
        self.changed()

    def action_event(self, step: int) -> None:
        self._navigator.select_next(step)
        self.changed()

    def action_gap(self, step: int) -> None:
        self._navigator.select_next_gap(step)
        self.changed()

    def action_counterpart(self) -> None:
        navigator = self._navigator
        selection = navigator.selection
        if selection and (other := selection.counterpart(navigator.chart.lanes.values())):
            navigator.select(other.lane, other.index)
            self.changed()

    def action_frame(self) -> None:
        self._navigator.frame_selection()
        self.changed()

    def action_earlier_place(self) -> None:
        self._navigator.go_back()
        self.changed()

    def action_all_lanes(self) -> None:
        self._canvas.shows_all = not self._canvas.shows_all
        self.changed()
