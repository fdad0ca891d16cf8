"""The result of `opprof try`, as text and as JSON."""

from __future__ import annotations

import json
import shlex
from collections.abc import Iterator, Sequence

from opprof.analysis.advice import Setting
from opprof.analysis.diff.trials import CONFIDENCE, Trial, Trials
from opprof.formats import text
from opprof.formats.report.diff.sentences import SUBJECTS
from opprof.formats.report.records import SCHEMA
from opprof.formats.report.table import aligned
from opprof.model.masking import masked

_MAX_COMMAND_LENGTH = 200


def assignments(setting: Setting) -> str:
    """Formats a setting for a shell."""
    words = (f"{name}={shlex.quote(value)}" for name, value in setting.items())
    return text.printable(" ".join(words))


def trials_as_json(result: Trials) -> str:
    document = {"schema": SCHEMA, **result._asdict()}
    document["trials"] = [trial._asdict() | {"env": dict(trial.env)} for trial in result.trials]
    return json.dumps(document, indent=2) + "\n"


def trials_as_table(result: Trials, command: Sequence[str]) -> str:
    subject = "time from launch to exit" if result.basis == "process" else SUBJECTS[result.basis]
    # The setting comes last, so that a long one cannot push the figures off the screen.
    rows = [
        ["Time", "Gain", f"{CONFIDENCE:.1%} interval", "Verdict", "Setting"],
        [text.duration(result.baseline_ns), "", "", "", "(as it is)"],
        *map(_cells, result.trials),
    ]
    lines = [
        f"{subject.capitalize()}, over {text.plural(result.runs, 'run')} of each setting:",
        "",
        *aligned(rows, text_columns=(3, 4)),
        "",
        *_conclusion(result, command),
    ]
    return "\n".join(lines) + "\n"


def _cells(trial: Trial) -> list[str]:
    interval = "" if trial.low is None else f"{_factor(trial.low)} to {_factor(trial.high)}"
    figures = text.duration(trial.time_ns), _factor(trial.gain), interval
    return [*figures, trial.verdict, assignments(trial.env)]


def _factor(gain: float | None) -> str:
    if gain is None:
        return text.MISSING
    return f"{gain:.2f}×" if 0.01 <= gain < 9.995 else f"{text.amount(gain)}×"


def _conclusion(result: Trials, command: Sequence[str]) -> Iterator[str]:
    if winner := result.winner:
        yield f"To run it {_factor(winner.gain)} as fast:"
        yield f"  {_line_to_paste(winner.env, command)}"
    elif any(each.verdict == "inconclusive" and (each.gain or 0) > 1 for each in result.trials):
        yield "No setting is clearly faster. More --runs would narrow the intervals."
    else:
        yield "No setting is faster."


def _line_to_paste(setting: Setting, command: Sequence[str]) -> str:
    line = shlex.join(command)
    is_shown_whole = list(masked(command)) == list(command) and text.printable(line) == line
    if is_shown_whole and len(line) <= _MAX_COMMAND_LENGTH:
        return f"{assignments(setting)} {line}"
    return f"export {assignments(setting)}"
