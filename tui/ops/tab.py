"""The tab with the op table."""

from __future__ import annotations

from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.widgets import Input

from opprof.analysis.op_table import word_for
from opprof.analysis.profile import Profile
from opprof.formats import text
from opprof.tui import palette
from opprof.tui.ops.detail import DetailPane
from opprof.tui.ops.layers import LayerTable
from opprof.tui.ops.ranges import RangeTable
from opprof.tui.ops.rows import Listing
from opprof.tui.ops.table import OpTable
from opprof.tui.timeline.navigator import Navigator
from opprof.tui.timeline.strip import Strip
from opprof.tui.timeline.tab import ZOOM_BINDINGS
from opprof.tui.widgets.hints import Hint
from opprof.tui.widgets.notices import Notices
from opprof.tui.widgets.searchable_tab import SEARCH_BINDING, SEARCH_HINTS, SearchableTab

_LINES_FOR_DETAIL = 36
_LINES_PER_LANE = 8
_MAX_LANES = 6
_LINES_PER_RANGE = 10


class OpsTab(SearchableTab):
    KEY, LABEL = "1", "Ops"
    KEY_HELP = (
        ("↑ ↓ PgUp PgDn", "Select an op. d or a click shows its details"),
        ("Enter", "Show the op's lines, layers and shapes"),
        ("s  S  i", "Sort: next column, previous, invert. Or click a title"),
        ("/", "Filter by name. Esc clears the filter"),
        ("g", "Group by thread, range, process, line, layer, shape or kernel"),
        ("l  u", "Show the tree of layers, and back; unroll repeated blocks"),
        ("n", "List all ranges in place of the ops, and back"),
        ("b  B", "Make these figures the baseline, and reset; drop it"),
        ("t  +  -", "Hide or show the timeline's strip; zoom it"),
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        SEARCH_BINDING,
        Binding("s,right", "sort(1)"),
        Binding("S,left", "sort(-1)"),
        Binding("i", "sort(0)"),
        Binding("g", "group"),
        Binding("l", "layers"),
        Binding("u", "unroll"),
        Binding("n", "ranges"),
        Binding("b", "baseline"),
        Binding("B", "clear_baseline"),
        Binding("enter", "open"),
        Binding("d", "detail"),
        Binding("t", "strip"),
        *ZOOM_BINDINGS,
    ]

    def __init__(self, navigator: Navigator, baseline: Profile | None) -> None:
        self._listing = Listing()
        self._listing.set_baseline(baseline)
        self._table = OpTable(self._listing)
        self._layers = LayerTable()
        self._ranges = RangeTable()
        self._detail = DetailPane()
        self._notices = Notices()
        self._strip = Strip(navigator)
        panes = (self._table, self._layers, self._ranges, self._detail, self._strip, self._notices)
        super().__init__(navigator.view, *panes, verb="Filter")

    def on_mount(self) -> None:
        self._detail.display = self.app.size.height >= _LINES_FOR_DETAIL

    def on_resize(self) -> None:
        self._detail.set_class(self.app.size.height >= _LINES_FOR_DETAIL, "tall")
        self._fit_detail()
        self._show_ranges()
        self._show_strip()

    def show(self) -> None:
        whole = self.view.history.latest
        if self._layers.display:
            self._layers.show(self.view.shown, self._listing.filter)
        self._table.show(self._listing.lines(self.view.shown), self._why_empty())
        self._size_detail()
        self._show_detail()
        self._show_ranges()
        self._show_strip()
        self._notices.show(whole.warnings if whole.ops or whole.gpu else (), self.view.feed.program)

    def hints(self) -> list[Hint]:
        if self.takes_typing:
            return SEARCH_HINTS
        if self._layers.display:
            return [
                Hint("/", "filter", "search"),
                Hint("u", "unroll" if self._layers.rolls_up else "roll up", "unroll"),
                Hint("l", "ops", "layers"),
                Hint("w", "window", "screen.window"),
                self.pause_hint(),
            ]
        return [
            Hint("/", "filter", "search"),
            Hint("s", "sort", "sort(1)"),
            Hint("g", "group", "group"),
            Hint("n", "ops", "ranges") if self._ranges.is_open else Hint("l", "layers", "layers"),
            Hint("w", "window", "screen.window"),
            self.pause_hint(),
            Hint("⏎", "detail", "open"),
            Hint("e", "export", "screen.export"),
            Hint("r", "reset", "screen.reset"),
            Hint("b", "baseline", "baseline"),
            Hint("t", "strip", "strip"),
        ]

    def settings(self) -> list[Text]:
        listing = self._listing
        parts = super().settings()
        if listing.baseline is not None:
            parts.append(Text(listing.baseline.describe()))
        if listing.lists_kernels:
            parts.append(Text("kernels, with their time on the GPU"))
        elif listing.grouping != "op":
            parts.append(Text(f"by {word_for(listing.grouping)}"))
        if listing.filter:
            parts.append(Text(f"filter: {text.printable(listing.filter)}", palette.WARNING))
        return parts

    def go_back(self) -> bool:
        if self._search.display or self._listing.filter:
            self._search.value = ""
            self.on_input_submitted()
        elif self._layers.display:
            self.action_layers()
        elif self._ranges.is_open:
            self.action_ranges()
        elif self._detail.is_open:
            self.action_open()
        elif self._detail.display and self.view.only is None:
            self._detail.display = False
        else:
            return False
        return True

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if not self._table.display and action in ("sort", "group", "open", "detail", "baseline"):
            return False
        if action == "unroll":
            return self._layers.display
        if action == "baseline":
            return self.view.feed.is_live
        return super().check_action(action, parameters)

    def action_sort(self, step: int) -> None:
        keys = list(self._listing.columns)
        self._sort_by(keys[(keys.index(self._listing.sort) + step) % len(keys)])

    def action_group(self) -> None:
        self._listing.next_grouping(self.view.narrowed(self.view.history.latest))
        self._table.back_to_top()
        self.changed()

    def action_ranges(self) -> None:
        self._toggle(self._ranges)

    def action_layers(self) -> None:
        self._toggle(self._layers)

    def action_unroll(self) -> None:
        self._layers.rolls_up = not self._layers.rolls_up
        self.changed()

    async def action_baseline(self) -> None:
        if not self.view.shown.ops:
            self.notify("There are no figures yet to make a baseline of.", severity="warning")
            return
        self._listing.set_baseline(self.view.shown)
        # Without a reset the baseline's own calls would water down every change.
        if not self.view.is_final:
            await self.screen.run_action("reset")
        self.changed()

    def action_clear_baseline(self) -> None:
        self._listing.set_baseline(None)
        self.changed()

    def action_detail(self) -> None:
        self._detail.display = not self._detail.display
        self._detail.is_open = False
        self._fit_detail()
        self.changed()

    def action_open(self) -> None:
        is_open = self._detail.is_open = not self._detail.is_open
        self._detail.display = is_open or self.app.size.height >= _LINES_FOR_DETAIL
        self._fit_detail()
        self.changed()

    def action_strip(self) -> None:
        self._strip.is_wanted = not self._strip.is_wanted
        self.changed()

    def action_zoom(self, factor: float) -> None:
        self._strip.navigator.zoom(factor)
        self.changed()

    def on_row_list_selected(self) -> None:
        self._show_detail()

    def on_row_list_opened(self) -> None:
        self._detail.display = self._table.display
        self.changed()

    def on_op_table_header_clicked(self, message: OpTable.HeaderClicked) -> None:
        self._sort_by(message.sort_key)

    def on_input_changed(self, message: Input.Changed) -> None:
        self._listing.filter = message.value
        self.changed()

    def on_input_submitted(self) -> None:
        self.close_search()
        self.changed()

    def _toggle(self, table: LayerTable | RangeTable) -> None:
        """Puts a table in the op table's place, or the op table back."""
        front = self.main_widget = self._table if self.main_widget is table else table
        self._table.display, self._layers.display = front is self._table, front is self._layers
        self._ranges.is_open = front is self._ranges
        self._detail.display = self._table.display and self.app.size.height >= _LINES_FOR_DETAIL
        self._detail.is_open = False
        self._show_ranges()
        self.screen.set_focus(front)
        self.changed()

    def _show_detail(self) -> None:
        self._detail.show(self._table.selected, self.view.shown)

    def _fit_detail(self) -> None:
        self._size_detail()
        if self._detail.is_open:
            self._table.keep_selection()

    def _size_detail(self) -> None:
        has_breakdowns = any(each.breakdowns.kinds for each in self.view.shown.processes)
        has_more = (has_breakdowns or self._listing.has_gpu) and not self._listing.lists_kernels
        self._detail.set_height("3fr" if self._detail.is_open and has_more else None)

    def _show_ranges(self) -> None:
        max_rows = self._spare_lines() // _LINES_PER_RANGE
        self._ranges.show(self.view.shown.ranges, self._listing.filter, max_rows)

    def _show_strip(self) -> None:
        self._strip.show(min(self._spare_lines() // _LINES_PER_LANE, _MAX_LANES))

    def _spare_lines(self) -> int:
        """Returns the height that the lesser panes get a share of: 0 if another needs it."""
        height = self.app.size.height
        is_crowded = self._detail.is_open or (self._detail.display and height < _LINES_FOR_DETAIL)
        is_tree_cramped = self._layers.display and height < _LINES_FOR_DETAIL
        return 0 if is_crowded or is_tree_cramped else height

    def _sort_by(self, key: str) -> None:
        self._listing.sort_by(key)
        self._table.back_to_top()
        self.changed()

    def _why_empty(self) -> list[str]:
        whole = self.view.narrowed(self.view.history.latest)
        if not (whole.ops or whole.gpu):
            return [text.printable(warning) for warning in whole.warnings] or ["No ops."]
        if self.view.shown.ops or self.view.shown.gpu:
            return ["No op matches the filter. Esc clears it."]
        return ["No op has finished in this time. w changes the window; R undoes a reset."]
