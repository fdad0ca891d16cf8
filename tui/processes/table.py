"""The table of processes: a line for them all, then each rank with its workers below it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from rich.cells import cell_len
from rich.text import Text

from opprof.analysis.ranks import collective_ns
from opprof.formats import text
from opprof.model.process import Process
from opprof.session.follow.feed import Follower
from opprof.session.follow.history import NodeHistory
from opprof.session.follow.job import LOST, Node
from opprof.session.follow.wording import age_of
from opprof.session.history import key_of
from opprof.tui import palette
from opprof.tui.view import View
from opprof.tui.widgets import charts
from opprof.tui.widgets.row_list import RowList

_TITLES = {
    "mark": "",
    "pid": "PID",
    "host": "Host",
    "rank": "Rank",
    "state": "State",
    "age": "Age",
    "rate": "Ops/s",
    "trend": "",
    "calls": "Calls",
    "in_ops": "In ops",
    "share": "Of wall",
    "bar": "",
    "collectives": "Collectives",
    "gpu": "GPU",
    "command": "Command",
}
_NUMERIC_COLUMNS = ("pid", "age", "rate", "calls", "in_ops", "share", "collectives", "gpu")
_LEFT_OUT_FIRST = ("bar", "trend", "calls", "share", "gpu", "collectives")
_MAX_HOST_WIDTH = 24
_NARROW_HOST_WIDTH = 8
_MIN_COMMAND_WIDTH = 12
_CHART_WIDTH = 12
_GAP = 2
_MIN_NS_FOR_RATE = 10**7  # a briefer process was seen for little more than its ops


class _Row(NamedTuple):
    key: str | None  # the id of its process
    cells: dict[str, Text]
    node: Node | None = None  # the file that it is followed through


class ProcessTable(RowList):
    _rows: Sequence[_Row] = ()
    _cached_widths: tuple[int, dict[str, int]] | None = None

    @property
    def selected(self) -> str | None:
        return self._rows[self.cursor].key if self.cursor else None

    def show(self, view: View) -> None:
        processes = sorted(
            view.listed,
            key=lambda each: (each.rank is not None, each.rank, view.is_worker(each), each.host),
        )
        hang = view.every_process.hang
        stuck = (
            {(each.pid, each.host) for each in hang.waiters} if hang and not hang.may_end else set()
        )
        rows = (_process_row(view, each, (each.pid, each.host) in stuck) for each in processes)
        self._rows = [_total_row(view), *rows]
        self.show_ages(view)
        self.set_rows(len(self._rows), {index: row.key for index, row in enumerate(self._rows)})

    def show_ages(self, view: View) -> None:
        if isinstance(view.feed, Follower):
            now_s = view.feed.clock()
            for row in self._rows:
                if row.node:
                    row.cells["age"] = Text(age_of(row.node, now_s))
        self._cached_widths = None
        self.refresh()

    def titles(self) -> Text:
        return self._line({key: Text(title, "bold") for key, title in _TITLES.items()})

    def row(self, index: int) -> Text:
        return self._line(self._rows[index].cells)

    def _line(self, cells: dict[str, Text]) -> Text:
        line = Text()
        for key, width in self._widths().items():
            cell = cells.get(key, Text())
            plain = (
                cell.plain.rjust(width) if key in _NUMERIC_COLUMNS else text.fit(cell.plain, width)
            )
            line.append(" " * (1 if key in ("mark", "pid") else _GAP)).append(plain, cell.style)
        return line

    def _widths(self) -> dict[str, int]:
        if self._cached_widths is None or self._cached_widths[0] != self.size.width:
            self._cached_widths = self.size.width, _widths(self._rows, self.size.width - 1)
        return self._cached_widths[1]


def _widths(rows: Sequence[_Row], width: int) -> dict[str, int]:
    widths = {
        key: max(cell_len(title), *(row.cells[key].cell_len for row in rows if key in row.cells))
        for key, title in _TITLES.items()
        if any(key in row.cells for row in rows)
    }
    widths.pop("command", None)

    def room() -> int:
        return width - sum(widths.values()) - _GAP * len(widths)

    if "host" in widths:
        widths["host"] = min(
            widths["host"], _MAX_HOST_WIDTH if width >= 120 else _NARROW_HOST_WIDTH
        )
    for key in _LEFT_OUT_FIRST:
        if room() < _MIN_COMMAND_WIDTH * (1 if key in ("gpu", "collectives") else 2):
            widths.pop(key, None)
    return widths | {"command": max(room(), 1)}


def _total_row(view: View) -> _Row:
    profile = view.every_process
    cells = _sums(profile.processes, profile.duration_ns)
    cells["mark"] = Text("●" if view.only is None else " ", palette.ACCENT)
    cells["pid"] = Text("all", "bold")
    cells["command"] = Text(text.plural(len(view.listed), "process", "es"), palette.FAINT)
    return _Row(None, cells)


def _process_row(view: View, process: Process, is_stuck: bool) -> _Row:
    wall_ns = process.end_ns - process.start_ns
    share = _in_ops_ns([process]) / wall_ns if wall_ns >= _MIN_NS_FOR_RATE else None
    cells = _sums([process], wall_ns) | {
        "mark": Text("●" if process.id == view.only else " ", palette.ACCENT),
        "pid": Text(str(process.pid)),
        "host": Text(text.printable(process.host) or text.MISSING),
        "rank": _rank(view, process),
        "state": _state(view, process, is_stuck),
        "share": Text(text.percent(share)),
        "bar": Text(charts.bar(share or 0, _CHART_WIDTH), f"not reverse {palette.ACCENT}"),
        "command": Text(text.command_line(process.command)),
    }
    if rates := list(view.history.rates_of(key_of(process)))[-_CHART_WIDTH:]:
        trend = charts.sparkline(rates).rjust(_CHART_WIDTH)
        cells["trend"] = Text(trend, f"not reverse {palette.ACCENT}")
    if (waited_ns := collective_ns(process)) is not None:
        cells["collectives"] = Text(text.duration(waited_ns))
    if process.gpu:
        gpu_ns = sum(totals.whole.total_ns for totals in process.gpu.totals.values())
        cells["gpu"] = Text(text.duration(gpu_ns))
    return _Row(process.id, cells, _node_of(view, process))


def _node_of(view: View, process: Process) -> Node | None:
    history = view.history
    return history.node_of(key_of(process)) if isinstance(history, NodeHistory) else None


def _sums(processes: Sequence[Process], wall_ns: int) -> dict[str, Text]:
    calls = sum(totals.whole.calls for each in processes for totals in each.ops.values())
    has_rate = wall_ns >= _MIN_NS_FOR_RATE
    return {
        "rate": Text(charts.rate(calls * 1e9 / wall_ns) if has_rate else text.MISSING),
        "calls": Text(text.count(calls)),
        "in_ops": Text(text.duration(_in_ops_ns(processes))),
    }


def _in_ops_ns(processes: Sequence[Process]) -> int:
    return sum(totals.self_ns for each in processes for totals in each.ops.values())


def _rank(view: View, process: Process) -> Text:
    if process.rank is None:
        return Text(text.MISSING, palette.FAINT)
    if view.is_worker(process):
        return Text("└ worker", palette.FAINT)
    if view.lag is not None and view.lag.process.id == process.id:
        return Text(f"{process.rank} ! lags", f"bold {palette.WARNING}")
    return Text(str(process.rank), "bold")


def _state(view: View, process: Process, is_stuck: bool) -> Text:
    if process.exit_code is not None:
        return Text(f"exited {process.exit_code}", palette.BAD if process.exit_code else "")
    node = _node_of(view, process)
    if node and node.state in LOST and not view.history.has_ended(key_of(process)):
        return Text(node.state, f"bold {palette.BAD}")
    if is_stuck:
        return Text("stuck", f"bold {palette.BAD}")
    if not view.feed.is_live:
        return Text(text.MISSING, palette.FAINT)
    if view.is_final or view.history.has_ended(key_of(process)):
        return Text("ended", palette.FAINT)
    rates = view.history.rates_of(key_of(process))
    if rates and not rates[-1]:
        return Text("no ops", palette.WARNING)
    return Text("running", palette.GOOD)
