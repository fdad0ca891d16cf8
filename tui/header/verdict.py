"""The verdict and its evidence, under the header."""

from __future__ import annotations

import textwrap

from rich.text import Text

from opprof.analysis.profile import Profile
from opprof.analysis.verdict.rules import Verdict
from opprof.formats import text
from opprof.formats.text import causes
from opprof.formats.text.summaries import (
    MIN_STATED_WAIT_FOR_CPU,
    describe_judged,
    describe_startup,
    describe_tail,
)
from opprof.tui import palette
from opprof.tui.header.step_bar import HEIGHT_FOR_OWN_LINE, has_parts, step_bar, steps_for_bar
from opprof.tui.widgets.drawing import Lines, spread

# The height does not depend on the sentence, so that the table does not jump as figures change.
_WIDTH_FOR_ONE_LINE = 190
_WIDTH_FOR_FULL_NAME = 130
_MIN_SCREEN_HEIGHT = 20
_SHARES_ALWAYS_LISTED = 2


class VerdictLines(Lines):
    DEFAULT_CSS = "VerdictLines { height: 0; }"
    _profile = Profile()
    _has_step_bar = False

    def show(self, profile: Profile) -> None:
        self._profile = profile
        width, height = self.app.size
        self._has_step_bar = height >= HEIGHT_FOR_OWN_LINE and has_parts(steps_for_bar(profile))
        lines = 1 if height < _MIN_SCREEN_HEIGHT else 2 if width >= _WIDTH_FOR_ONE_LINE else 3
        self.set_height(lines + self._has_step_bar if profile.verdict.is_worth_stating else 0)
        self.redraw()

    def draw(self, width: int, height: int) -> list[Text]:
        verdict, steps = self._profile.verdict, steps_for_bar(self._profile)
        if not verdict.is_worth_stating or width < 10:
            return []
        room = max(height - 1 - self._has_step_bar, 1)
        sentence = text.printable(verdict.text)
        wrapped = _wrapped(sentence, width - 2, room)
        lines = [Text(f" {line}") for line in wrapped]
        colour = palette.FAINT if verdict.kind in ("unknown", "idle") else palette.WARNING
        lines[0].stylize(f"bold {colour}", 1, min(sentence.find(":") + 2, len(lines[0])))
        if verdict.wall_time:
            who = describe_judged(self._profile, is_brief=width < _WIDTH_FOR_FULL_NAME)
            lines.append(_shares(verdict, who, width))
        if steps and self._has_step_bar:
            lines.append(step_bar(steps, width))
        return lines


def _wrapped(sentences: str, width: int, room: int) -> list[str]:
    """Wraps the text. If it is too long, its last sentences are left out before one is cut."""
    while len(textwrap.wrap(sentences, width)) > room and ". " in sentences:
        sentences = sentences.rpartition(". ")[0] + "."
    return textwrap.wrap(sentences, width, max_lines=room, placeholder=" …")


def _shares(verdict: Verdict, who: str, width: int) -> Text:
    """Lists the shares of the thread's time, without the smallest if there is no room for all."""
    startup, tail, without_cpu = describe_startup(verdict), describe_tail(verdict), ""
    if verdict.waiting_for_cpu >= MIN_STATED_WAIT_FOR_CPU:
        without_cpu = f"waits for a CPU {causes.share(verdict.waiting_for_cpu)}"
    parts = causes.describe_shares(verdict.causes, with_details=False)
    detailed = causes.describe_shares(verdict.causes, with_details=True)
    fewer = (parts[:count] for count in range(len(parts) - 1, _SHARES_ALWAYS_LISTED - 1, -1))
    choices = [detailed, parts, *fewer]
    period = ", ".join(filter(None, (startup, tail)))
    for note in (f"{without_cpu}   {period}".strip(), tail or startup or without_cpu, ""):
        for listed in choices:
            line = Text.assemble((f" {who}: ", palette.FAINT), ", ".join(listed))
            if line.cell_len + len(note) + 3 <= width:
                return spread(line, Text(f"{note} ", palette.FAINT), width)
    return line
