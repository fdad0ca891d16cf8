"""The top line: what is running, and how fast."""

from __future__ import annotations

from rich.text import Text

from opprof.analysis.profile import Profile
from opprof.formats import text
from opprof.formats.report.table import describe_processes
from opprof.formats.text.summaries import describe_overhead
from opprof.session.feed import Feed
from opprof.session.follow.feed import Follower
from opprof.session.follow.wording import count_nodes, has_failed
from opprof.session.history import Rates
from opprof.tui import palette
from opprof.tui.widgets import charts
from opprof.tui.widgets.drawing import Lines, spread

_GAP = "   "
_MIN_COMMAND_WIDTH = 16
_WIDTH_FOR_OVERHEAD = 80
_WIDTH_FOR_STEPS = 100
_BRIEF_NS = 60 * 10**9


class Header(Lines):
    _whole = Profile()
    _shown = Profile()
    _rates = Rates((), "ops")

    def __init__(self, feed: Feed) -> None:
        super().__init__()
        self._feed = feed

    def show(self, whole: Profile, shown: Profile, rates: Rates) -> None:
        self._whole, self._shown, self._rates = whole, shown, rates
        self.redraw()

    def draw(self, width: int, height: int) -> list[Text]:
        return [self._identity(width)]

    def _identity(self, width: int) -> Text:
        duration_ns = self._whole.duration_ns
        is_saved = self._feed.playback is not None or not self._feed.is_live
        is_brief = is_saved and duration_ns < _BRIEF_NS
        right = Text.assemble(_GAP, (text.duration if is_brief else text.clock)(duration_ns), _GAP)
        if self._feed.is_running and self._rates.per_second and self._whole.ops:
            recent = list(self._rates.per_second)[-(6 if width < 120 else 20) :]
            figure = text.amount if self._rates.unit == "steps" else text.count
            right.append(f"{figure(recent[-1])} {self._rates.unit}/s ")
            right.append(charts.sparkline(recent) + _GAP, palette.ACCENT)
        elif width >= _WIDTH_FOR_STEPS and (steps := self._shown.steady.steps):
            right.append(f"{text.amount(steps.per_second_of_job)} steps/s{_GAP}")
        if width >= _WIDTH_FOR_OVERHEAD and (overhead := self._shown.overhead) is not None:
            right.append(describe_overhead(overhead) + _GAP, palette.FAINT)
        right.append(self._state()).append(" ")

        command, *facts = describe_processes(self._whole) or [""]
        if self._whole.nested:
            facts.append("nested")
        name = Text.assemble((" opprof ", f"bold reverse {palette.ACCENT}"), " ")
        room = width - name.cell_len - right.cell_len
        shortest = min(Text(command).cell_len, max(_MIN_COMMAND_WIDTH, room * 2 // 3))
        while facts and Text(_GAP.join(["", *facts])).cell_len + shortest > room:
            facts.pop()
        rest = Text(_GAP.join(["", *facts]), palette.FAINT)
        command = text.fit(command, max(room - rest.cell_len, 1)).rstrip()
        return spread(Text.assemble(name, (command, "bold"), rest), right, width)

    def _state(self) -> Text:
        if playback := self._feed.playback:
            if not playback.is_running:
                return Text("■ replayed", "bold")
            return Text(f"▶ replay {playback.describe_speed()}", palette.GOOD)
        if isinstance(self._feed, Follower):
            nodes = self._feed.job.nodes
            glyph, style = ("●", palette.GOOD) if self._feed.is_running else ("■", "bold")
            if not (counts := count_nodes(nodes)):
                return Text("waiting", palette.WARNING)
            has_failure = any(map(has_failed, nodes))
            return Text(f"{glyph} {counts}", f"bold {palette.BAD}" if has_failure else style)
        program = self._feed.program
        if not self._feed.is_live:
            if self._whole.complete is False:
                return Text("partial", f"bold {palette.WARNING}")
            return Text("saved", palette.FAINT)
        if self._feed.is_running:
            if self._feed.is_stopped:
                return Text("‖ stopped", palette.WARNING)
            return Text("● running" if program else "● attached", palette.GOOD)
        if program is None:
            return Text("■ ended", "bold")
        if (code := program.exit_code) is None:
            return Text("■ lost track", f"bold {palette.BAD}")
        return Text(f"■ exited {code}", f"bold {palette.BAD}" if code else "bold")
