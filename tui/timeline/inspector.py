"""The pane under the lanes: the selected event, and why the GPU is idle."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest

from rich.text import Text
from textual import events

from opprof.analysis.gpu.activity import DeviceActivity
from opprof.formats import text
from opprof.formats.text.summaries import why_no_gpu
from opprof.tui import palette
from opprof.tui.timeline.event_text import describe
from opprof.tui.timeline.gpu_text import describe_usage, styled_cause
from opprof.tui.timeline.lanes import DeviceLane
from opprof.tui.timeline.navigator import Navigator
from opprof.tui.timeline.ruler import moment
from opprof.tui.timeline.selection import Selection
from opprof.tui.widgets import charts
from opprof.tui.widgets.drawing import Lines, ruled, spread
from opprof.tui.widgets.tab import Tab

_SELECTION_LINES = 4
_LINES_FOR_BOTH = 11
_MIN_COLUMN_WIDTH = 58
_BAR_WIDTH = 8


class Inspector(Lines):
    def __init__(self, navigator: Navigator) -> None:
        super().__init__()
        self._navigator = navigator
        self._gaps: Sequence[int] = ()
        self._gaps_at = (0, 0)  # the top left corner of the list of gaps

    def draw(self, width: int, height: int) -> list[Text]:
        selection = self._navigator.selection
        self._gaps = ()
        if (device := self._navigator.device) is None:
            return self._without_gpu(selection, width, height)
        if selection is None:
            return self._on_gpu(device, width, height, 0)
        if height < _LINES_FOR_BOTH:
            return self._selected(selection, width, height)
        lines = self._selected(selection, width, _SELECTION_LINES)
        return lines + self._on_gpu(device, width, height - len(lines), len(lines))

    def on_click(self, event: events.Click) -> None:
        left, top = self._gaps_at
        device = self._navigator.device
        if device and event.x >= left and 0 <= event.y - top < len(self._gaps):
            self._navigator.select_gap(device, self._gaps[event.y - top])
            self._navigator.frame_selection()
            self.post_message(Tab.Changed())

    def _selected(self, selection: Selection, width: int, height: int) -> list[Text]:
        name, kind, facts, full_name = describe(selection, self._navigator.viewport.first_ns)
        name = text.fit(name, max(width - len(kind) - 10, 8)).rstrip()
        title = Text.assemble((f"◆ {name}", f"bold {palette.ACCENT}"), (f"  {kind}", palette.FAINT))
        lines = [ruled(title, width), Text()]
        for label, value in facts:
            fact = Text.assemble((f" {label} ", palette.FAINT), value, "  ")
            if lines[-1] and lines[-1].cell_len + fact.cell_len - 2 > width:
                lines.append(Text())
            lines[-1].append(fact)
        step = max(width - 2, 1)
        for start in range(0, min(len(full_name), step * height), step):
            lines.append(Text(f" {full_name[start : start + step]}", palette.FAINT))
        return lines[:height]

    def _without_gpu(self, selection: Selection | None, width: int, height: int) -> list[Text]:
        chart = self._navigator.chart
        if not chart.lanes:
            return []
        lines = self._selected(selection, width, height - 1) if selection else []
        reason = ruled(Text(why_no_gpu(chart.profile), palette.FAINT), width)
        return [*[Text()] * (height - 1 - len(lines)), *lines, reason]

    def _on_gpu(self, device: DeviceActivity, width: int, height: int, top: int) -> list[Text]:
        navigator = self._navigator
        rows = max(height - 2, 1)
        interval = navigator.visible_interval(device.process.wall_offset_ns)
        title = describe_usage(device, *interval)
        about = [device.process.device_names.get(device.device, "")]
        if len(navigator.chart.profile.processes) > 1:
            about.append(navigator.view.name_of(device.process))
        title.append("".join(f"   {text.printable(each)}" for each in about if each), palette.FAINT)
        if width < 2 * _MIN_COLUMN_WIDTH:
            causes = _causes(device, interval, max(rows // 2, 1))
            gaps = self._longest_gaps(device, interval, max(rows - len(causes), 1))
            self._gaps_at = 0, top + len(causes) + 2
            return [ruled(title, width), *(spread(each, Text(), width) for each in causes + gaps)]
        columns = [_causes(device, interval, rows), self._longest_gaps(device, interval, rows)]
        half = width // 2
        self._gaps_at = half, top + 2
        return [
            ruled(title, width),
            *(
                Text.assemble(*(spread(cell, Text(" "), half) for cell in cells))
                for cells in zip_longest(*columns, fillvalue=Text())
            ),
        ]

    def _longest_gaps(
        self, device: DeviceActivity, interval: tuple[int, int], rows: int
    ) -> list[Text]:
        navigator = self._navigator
        self._gaps = device.longest_gaps(*interval)[:rows]
        lines = [_title("Longest gaps", "g selects, ⏎ zooms")] if self._gaps else []
        run_start_ns = navigator.viewport.first_ns - device.process.wall_offset_ns
        selection = navigator.selection
        selected = selection.index if selection and isinstance(selection.lane, DeviceLane) else None
        spans = [device.gaps.span(index) for index in self._gaps]
        step_ns = max(navigator.viewport.span_ns // 200, 1)
        moments = [moment(start_ns - run_start_ns, step_ns) for start_ns, _ in spans]
        for index, (start_ns, end_ns), when in zip(self._gaps, spans, moments, strict=True):
            [cause] = device.causes.between(start_ns, end_ns, 1)
            lines.append(
                Text.assemble(
                    ("◆" if index == selected else " ", palette.MARKED),
                    (f"{text.duration(end_ns - start_ns):>7}", palette.WARNING),
                    (f" at {when:>{max(map(len, moments))}} ", palette.FAINT),
                    (f"{text.percent(cause.idle_ns / (end_ns - start_ns), 0):>4} ", palette.FAINT),
                    styled_cause(cause),
                )
            )
        return lines


def _causes(device: DeviceActivity, interval: tuple[int, int], rows: int) -> list[Text]:
    idle_ns = device.gaps.covered_between(*interval)
    lines = [
        _share(cause.idle_ns, idle_ns).append(styled_cause(cause))
        for cause in device.causes.between(*interval, rows)
    ]
    return [_title("While it was idle, the time went to"), *lines] if lines else []


def _title(title: str, remark: str = "") -> Text:
    return Text.assemble((f" {title}", "bold"), (f"  {remark}", palette.FAINT))


def _share(part_ns: int, whole_ns: int) -> Text:
    share = part_ns / whole_ns
    figures = f" {text.duration(part_ns):>7} {text.percent(share, 0):>4} "
    return Text.assemble(figures, (charts.bar(share, _BAR_WIDTH), palette.WARNING), " ")
