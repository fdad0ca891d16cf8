"""The line under the verdict: where the time in ops, or in a step, goes, and the memory."""

from __future__ import annotations

from rich.text import Text

from opprof.analysis.memory.summary import is_leak
from opprof.analysis.profile import Profile
from opprof.formats import text
from opprof.formats.report.table import phase_shares
from opprof.formats.text.memory import rate
from opprof.tui import palette
from opprof.tui.header.step_bar import HEIGHT_FOR_OWN_LINE, has_parts, step_bar, steps_for_bar
from opprof.tui.widgets.drawing import Lines, spread

_GAP = "   "
_WIDTH_FOR_MEMORY = 80
_WIDTH_FOR_TIMES = 100


class TotalsLine(Lines):
    DEFAULT_CSS = "TotalsLine { height: 1; }"
    _whole = Profile()
    _shown = Profile()

    def show(self, whole: Profile, shown: Profile) -> None:
        self._whole, self._shown = whole, shown
        self.redraw()

    def draw(self, width: int, height: int) -> list[Text]:
        memory = self._memory(width)
        return [spread(self._split_of_time(width - memory.cell_len), memory, width)]

    def _memory(self, width: int) -> Text:
        """Shows the largest process, because a sum would count shared pages more than once."""
        use = next(iter(self._whole.memory_use), None)
        if use is None or use.rss_bytes is None or width < _WIDTH_FOR_MEMORY:
            return Text()
        leaks = is_leak(use.growth) and use.leak
        # On a narrow screen, a harmless growth would take the room of a part of the step.
        has_room = width >= _WIDTH_FOR_TIMES or not has_parts(steps_for_bar(self._shown))
        growth = f" {rate(use.growth)}" if use.growth and (leaks or has_room) else ""
        style = palette.WARNING if leaks else palette.FAINT
        return Text(f"  RSS {text.size(use.rss_bytes)}{growth} ", style)

    def _split_of_time(self, width: int) -> Text:
        steps = steps_for_bar(self._shown)
        is_low = self.app.size.height < HEIGHT_FOR_OWN_LINE
        if is_low and steps and has_parts(steps) and not self._shown.gpu:
            return step_bar(steps, width)
        return self._time_in_ops(width)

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
            if line.cell_len + part.cell_len <= width:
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
