"""The tab that lists the slowest steps, and compares one with a typical step."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType
from textual.message import Message

from opprof.analysis.op_table import display_names
from opprof.analysis.profile import Profile
from opprof.analysis.steps.as_profile import step_profile
from opprof.analysis.steps.summary import StepStats, StepSummary
from opprof.formats import text
from opprof.formats.report.table import aligned
from opprof.formats.text.steps import (
    between_ops_name,
    describe_left_out,
    describe_slowness,
    describe_stages,
    describe_steps,
    shown_parts,
)
from opprof.model.steps import STEP_PARTS, OpSum
from opprof.tui import palette
from opprof.tui.view import View
from opprof.tui.widgets.charts import bar
from opprof.tui.widgets.drawing import Lines, ruled, spread
from opprof.tui.widgets.hints import Hint
from opprof.tui.widgets.row_list import RowList
from opprof.tui.widgets.tab import Tab

_HOW_TO_GET_STEPS = (
    "No step has ended. A step is any of these:",
    "  a `with opprof.step():` block, or from one opprof.step() to the next",
    "  an iteration of a torch or Paddle loop that trains, or that reads a data loader",
    "  a call of a model, or a run of an ONNX Runtime session",
)
_IN_A_REPLAY = ("A replay has no steps. Open the file without --replay.",)
_MAX_NAME_WIDTH = 32
_BAR_WIDTH = 24
_RULE_WIDTH = 4  # the least that stands beside a title


class _StepList(RowList):
    _lines: Sequence[str] = ("",)
    why_empty: Sequence[str] = _HOW_TO_GET_STEPS

    def show(self, lines: Sequence[str], identities: Sequence[object]) -> None:
        self._lines = lines
        self.set_rows(len(identities), dict(enumerate(identities)))

    def titles(self) -> Text:
        return Text(f" {self._lines[0]}", "bold")

    def row(self, index: int) -> Text:
        return spread(Text(f" {self._lines[index + 1]}"), Text(" "), self.size.width)

    def when_empty(self, y: int) -> Text:
        return Text(f" {self.why_empty[y - 1]}" if y <= len(self.why_empty) else "")


class _Comparison(Lines):
    _title = ""
    _above: Sequence[Text] = ()
    _cells: Sequence[Sequence[str]] = (("",),)

    def show(self, title: str, cells: list[list[str]], above: Sequence[Text] = ()) -> None:
        self._title, self._cells, self._above = title, cells, above
        self.redraw()

    def draw(self, width: int, height: int) -> list[Text]:
        lines = [*self._above, *_table(self._cells[: max(height - 1 - len(self._above), 1)])]
        return [ruled(Text(self._title, "bold"), width), *lines] if self._title else []


class StepsTab(Tab):
    DEFAULT_CSS = "StepsTab > _StepList { max-height: 13; } _Comparison { height: 1fr; }"
    KEY, LABEL = "6", "Steps"
    KEY_HELP = (
        ("↑ ↓", "Choose the average step, or one of the ten slowest of the whole run"),
        ("Enter", "Open its timeline, beside that of a typical step. Esc comes back"),
    )
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter", "open")]

    class Opened(Message):
        def __init__(self, title: str, profile: Profile) -> None:
            super().__init__()
            self.title, self.profile = title, profile

    def __init__(self, view: View) -> None:
        self._list = _StepList()
        self._comparison = _Comparison()
        self._kept: StepSummary | None = None
        self._kept_identities: object = None
        super().__init__(view, self._list, self._comparison)

    def show(self) -> None:
        self._read_kept_steps()
        if (kept := self._kept) is None:
            self._list.why_empty = _IN_A_REPLAY if self.view.feed.playback else _HOW_TO_GET_STEPS
            self._list.show([""], [])
            return self._comparison.show("", [[""]])
        steps = self.view.shown.steady_steps
        cells = [["Step", "At", "Time", "Against a typical step"]]
        cells.append(
            ["average", "", text.duration(steps.totals.whole.ave_ns if steps else None), ""]
        )
        cells += (
            [
                self._name_of(each),
                text.clock(max(each.step.start_ns - each.process.start_ns, 0)),
                text.duration(each.step.duration_ns),
                describe_slowness(kept, each),
            ]
            for each in kept.slowest
        )
        identities = [(each.process.id, each.step.number) for each in kept.slowest]
        self._list.show(aligned(cells, (0, 3)), ["average", *identities])
        if chosen := self._chosen():
            cut = "" if chosen.is_whole else ", whose first events were lost"
            title = f"Step {self._name_of(chosen)}{cut}, against a typical one"
            typical = kept.typical_for(chosen)
            parts = _compared_parts(chosen, typical)
            self._comparison.show(title, list(_compared(chosen, typical)), parts)
        elif steps:
            whole = self.view.shown.steps or steps
            lines = *describe_stages(steps, whole), *describe_left_out(steps, whole)
            above = [*(Text(f" {line}") for line in lines), *_parts(steps)]
            has_room = len(describe_steps(steps)) + _RULE_WIDTH <= self.app.size.width
            title = describe_steps(steps, with_kind=has_room)
            self._comparison.show(title, list(_per_step(steps)), above)
        else:
            self._comparison.show("No step has ended in this window", [[""]])

    def hints(self) -> list[Hint]:
        return [
            *([Hint("⏎", "timeline", "open")] if self._kept else []),
            Hint("w", "window", "screen.window"),
            self.pause_hint(),
            Hint("e", "export", "screen.export"),
        ]

    def action_open(self) -> None:
        if self._kept is None:
            return
        if step := self._chosen() or next(iter(self._kept.typicals.values()), None):
            typical, nested = self._kept.typical_for(step), self.view.shown.nested
            title = f"step {self._name_of(step)}"
            self.post_message(self.Opened(title, step_profile(step, typical, nested=nested)))

    def on_row_list_selected(self) -> None:
        self.show()

    def _chosen(self) -> StepStats | None:
        index = self._list.cursor
        return self._kept.slowest[index - 1] if self._kept and index else None

    def _name_of(self, kept: StepStats) -> str:
        assert self._kept is not None
        where = f" of {self.view.name_of(kept.process)}" if len(self._kept.typicals) > 1 else ""
        return f"{kept.step.number:,}{where}"

    def _read_kept_steps(self) -> None:
        """Reads the slowest and typical steps, but only if they changed, as that is slow."""
        view = self.view
        if view.history.is_paused and self._kept is not None:
            return
        identities = [
            (process.id, step.start_ns, step.gpu is None)
            for process in view.narrowed(view.history.latest).processes
            if process.steps
            for step in (*process.steps.slowest, process.steps.typical)
            if step
        ]
        if identities != self._kept_identities:
            self._kept_identities = identities
            self._kept = view.narrowed(view.feed.latest.profile()).steps if identities else None


def _table(cells: Sequence[Sequence[str]], left_aligned: tuple[int, ...] = (0,)) -> list[Text]:
    titles, *rows = aligned(cells, left_aligned)
    return [Text(f" {titles}", palette.FAINT), *(Text(f" {row}") for row in rows)]


def _parts(steps: StepSummary) -> list[Text]:
    cells = [["Part", "Time/step", "Of a step", ""]]
    for part, ns in shown_parts(steps.split_ns).items():
        share = ns / (steps.totals.whole.ave_ns or 1)
        cells.append([part, text.duration(ns), text.percent(share), bar(share, _BAR_WIDTH)])
    return _table(cells, (0, 3)) if len(cells) > 1 else []


def _compared_parts(slow: StepStats, typical: StepStats | None) -> list[Text]:
    """Lays the parts out side by side, to leave room for the ops."""
    if not shown_parts(slow.split_ns):
        return []
    splits = {"This step": slow.split_ns} | ({"Typical": typical.split_ns} if typical else {})
    parts = [part for part in STEP_PARTS if any(split[part] for split in splits.values())]
    rows = (
        [name, *(text.duration(split[part]) for part in parts)] for name, split in splits.items()
    )
    return _table([["", *parts], *rows])


def _per_step(steps: StepSummary) -> Iterator[list[str]]:
    yield ["Op", "Calls/step", "Self/step", "Of a step"]
    names, step_ns = display_names(steps.per_step), steps.totals.whole.ave_ns or 1
    for op, (calls, self_ns) in sorted(steps.per_step.items(), key=lambda item: -item[1].self_ns):
        share = text.percent(self_ns / step_ns)
        yield [_short(names[op]), text.amount(calls), text.duration(self_ns), share]


def _compared(slow: StepStats, typical: StepStats | None) -> Iterator[list[str]]:
    """Yields a table of a slow step's ops against a typical step's, the largest excess first."""
    yield ["Op", "Calls", "Typical", "Self", "Typical", "Excess"]
    known = typical.ops if typical and typical.is_whole else None
    names = display_names([*slow.ops, *(known or ())])
    rows = [
        (name, slow.ops.get(op, OpSum()), None if known is None else known.get(op, OpSum()), True)
        for op, name in names.items()
    ]
    if (between_ns := slow.between_ops_ns) is not None:
        usual_ns = typical.between_ops_ns if typical else None
        paused_ns = typical.pauses_ns.total() if typical else 0
        usual = None if usual_ns is None else OpSum(0, usual_ns - paused_ns)
        name = f"({between_ops_name(slow.has_other_threads)})"
        rows.append((name, OpSum(0, between_ns - slow.pauses_ns.total()), usual, False))
        for pause, ns in slow.pauses_ns.items():
            usual = OpSum(0, typical.pauses_ns[pause]) if typical and typical.is_whole else None
            rows.append((f"({pause.name})", OpSum(0, ns), usual, False))
    rows.sort(key=lambda row: (row[2] or OpSum()).self_ns - row[1].self_ns)
    for name, own, usual, is_op in rows:
        calls = (text.count(each.calls) if each else text.MISSING for each in (own, usual))
        excess_ns = own.self_ns - usual.self_ns if usual and slow.is_whole else None
        sign = "-" if excess_ns is not None and excess_ns < 0 else "+"
        yield [
            _short(name),
            *(calls if is_op else ("", "")),
            *(text.duration(each.self_ns if each else None) for each in (own, usual)),
            text.MISSING if excess_ns is None else sign + text.duration(abs(excess_ns)),
        ]


def _short(name: str) -> str:
    return text.fit(text.printable(name), _MAX_NAME_WIDTH).rstrip()
