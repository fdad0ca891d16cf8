"""The two lines on top: what is running, and where its time in ops or in a step goes."""

from __future__ import annotations

from collections.abc import Sequence

from rich.text import Text

from opprof.analysis.profile import Profile
from opprof.formats import text
from opprof.formats.report.table import describe_processes, phase_shares
from opprof.formats.text.summaries import describe_overhead
from opprof.session.feed import Feed
from opprof.tui import palette
from opprof.tui.header.step_bar import HEIGHT_FOR_OWN_LINE, has_parts, step_bar
from opprof.tui.widgets import charts
from opprof.tui.widgets.drawing import Lines, spread

_GAP = "   "
_MIN_COMMAND_WIDTH = 16
_WIDTH_FOR_OVERHEAD = 80
_WIDTH_FOR_STEPS = 120
_WIDTH_FOR_TIMES = 100
_BRIEF_NS = 60 * 10**9


class Header(Lines):
    _whole = Profile()
    _shown = Profile()
    _rates: Sequence[float] = ()

    def __init__(self, feed: Feed) -> None:
        super().__init__()
        self._feed = feed

    def show(self, whole: Profile, shown: Profile, rates: Sequence[float]) -> None:
        self._whole, self._shown, self._rates = whole, shown, rates
        self.redraw()

    def draw(self, width: int, height: int) -> list[Text]:
        steps = self._shown.steady.steps
        is_low = self.app.size.height < HEIGHT_FOR_OWN_LINE
        if is_low and steps and has_parts(steps) and not self._shown.gpu:
            return [self._identity(width), step_bar(steps, width)]
        return [self._identity(width), self._time_in_ops(width)]

    def _identity(self, width: int) -> Text:
        duration_ns = self._whole.duration_ns
        is_saved = self._feed.playback is not None or not self._feed.is_live
        is_brief = is_saved and duration_ns < _BRIEF_NS
        right = Text.assemble(_GAP, (text.duration if is_brief else text.clock)(duration_ns), _GAP)
        if self._feed.is_running and self._rates and self._whole.ops:
            recent = list(self._rates)[-(6 if width < 120 else 20) :]
            right.append(f"{text.count(recent[-1])} ops/s ")
            right.append(charts.sparkline(recent) + _GAP, palette.ACCENT)
        if width >= _WIDTH_FOR_STEPS and (steps := self._shown.steady.steps):
            right.append(f"{text.amount(steps.per_second)} steps/s{_GAP}")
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

    def _time_in_ops(self, width: int) -> Text:
        ops = self._shown.ops.values()
        if not (ops or self._shown.gpu):
            return Text()
        line = Text.assemble(" ", (text.duration(sum(op.self_ns for op in ops)), "bold"), " in ops")
        times_ns = {
            phase: share * sum(op.self_ns for op in ops)
            for phase, share in phase_shares(ops).items()
        }
        gpu = self._shown.gpu
        # Times, because percentages would have another base than the verdict's.
        for phase, ns in times_ns.items() if gpu is None or len(times_ns) > 1 else ():
            part = Text.assemble(
                (f"  {palette.PHASE_GLYPHS[phase]} ", palette.PHASE_COLOURS[phase])
            )
            part.append(f"{phase} {text.duration(ns)}" if width >= _WIDTH_FOR_TIMES else phase)
            line.append(part)
        if gpu is not None:
            line.append(_GAP).append(text.duration(gpu.total_ns), "bold").append(" on the GPU")
            kinds = {"kernel": gpu.kernels, "memcpy": gpu.memcpys, "memset": gpu.memsets}
            for kind, timing in kinds.items():
                part = Text.assemble(("  ■ ", palette.WORK_COLOURS[kind][0]), f"{kind} ")
                part.append(text.duration(timing.total_ns))
                if timing.calls and line.cell_len + part.cell_len <= width:
                    line.append(part)
        lost = self._whole.lost_events
        note = Text(
            f"{_GAP}timeline lost {text.count(lost)} events (totals need none) ", palette.FAINT
        )
        return spread(line, note, width) if lost and len(line) + len(note) <= width else line
