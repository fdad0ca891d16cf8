"""`opprof try`."""

from __future__ import annotations

import argparse
import itertools
import signal
import time
from collections.abc import Iterable, Sequence

from opprof.analysis.advice import Setting
from opprof.analysis.diff.trials import MIN_RUNS, Series, Stopwatch, Trials, judge
from opprof.analysis.profile import Profile
from opprof.cli.console import FAILURE, say, show
from opprof.cli.progress import RunProgress
from opprof.errors import OpprofError
from opprof.formats import text
from opprof.formats.report.trials import assignments, trials_as_json, trials_as_table
from opprof.formats.text.advice import describe_advice
from opprof.session.trial import TrialRun, run_once
from opprof.target.launch.command import runnable

_MAX_SETTINGS = 100
_OUTPUT_LINES = 8
_ADVICE_WIDTH = 72


def run(arguments: argparse.Namespace) -> int:
    _check(arguments)
    runner = _Runner(arguments.command, arguments.duration)
    baseline = Series({})
    if arguments.env:
        settings, estimate = _combinations(arguments.env), ""
    else:
        say("running the command once, for advice on which settings to try.")
        started_s = time.monotonic()
        first = runner.run(baseline, RunProgress(1))
        if not (settings := _advised(first.profile)):
            _say_nothing_to_try(first.profile)
            if arguments.format == "json":
                show(trials_as_json(judge(baseline, [])))
            return 0
        baseline.timings.clear()  # it was not interleaved, and may have found the caches cold
        all_s = (time.monotonic() - started_s) * arguments.runs * (len(settings) + 1)
        estimate = f", about {text.clock(int(all_s * 1e9))}"
    others = [Series(setting) for setting in settings]
    say(
        f"making {arguments.runs * (len(others) + 1)} runs{estimate}: {arguments.runs} rounds of "
        f"the command as it is and under {text.plural(len(others), 'setting')}."
    )
    try:
        runner.run_rounds(baseline, others, arguments.runs)
    except KeyboardInterrupt:
        if all(len(each.timings) >= MIN_RUNS for each in (baseline, *others) if not each.failure):
            say("interrupted. These are the results of the rounds that were completed.")
            _show(judge(baseline, others), arguments)
        return -signal.SIGINT
    _show(judge(baseline, others), arguments)
    return FAILURE if all(each.failure for each in others) else 0


class _Runner:
    def __init__(self, command: Sequence[str], duration_s: float | None) -> None:
        self._command = command
        self._duration_s = duration_s
        self._stopwatch = Stopwatch()

    def run_rounds(self, baseline: Series, others: Sequence[Series], rounds: int) -> None:
        everything = [baseline, *others]
        progress = RunProgress(rounds * len(everything))
        for number in range(rounds):
            # Each round starts one further on, so that no setting always has the same place.
            first = number % len(everything)
            for series in everything[first:] + everything[:first]:
                if series.failure is None:
                    self.run(series, progress)
                    progress.total -= rounds - number - 1 if series.failure else 0
                if all(each.failure for each in others):
                    return

    def run(self, series: Series, progress: RunProgress) -> TrialRun:
        """Adds a run's time to the series. A failure drops the setting, or raises without one."""
        name = assignments(series.setting)
        with progress.running(name or "as it is") as tick:
            result = run_once(self._command, series.setting, self._duration_s, tick)
        timing = self._stopwatch.time(result.profile, result.elapsed_ns)
        if timing.times_ns and not result.exit_code:
            series.timings.append(timing)
            return result
        series.failure = _failure(result)
        lines = [f"  {line}" for line in result.last_output.splitlines()[-_OUTPUT_LINES:]]
        say(*(["the failing run's output ended with:", *lines] if lines else []))
        if not series.setting:
            raise OpprofError(f"the command {series.failure}. Make it run as it is, and try again.")
        say(f"dropping {name}: the command {series.failure}.")
        return result


def _check(arguments: argparse.Namespace) -> None:
    if not arguments.command:
        raise OpprofError("no command to run. Put it after --, as in `opprof try -- python x.py`.")
    if arguments.runs < MIN_RUNS:
        raise OpprofError(f"an interval takes {MIN_RUNS} runs or more. Raise --runs.")
    if arguments.duration == 0:
        raise OpprofError("nothing can be timed in 0 seconds. Raise --duration.")
    runnable(arguments.command)


def _combinations(variables: Iterable[tuple[str, Sequence[str]]]) -> list[Setting]:
    values: dict[str, dict[str, None]] = {}
    for name, given in variables:
        values.setdefault(name, {}).update(dict.fromkeys(given))
    combinations = list(itertools.islice(itertools.product(*values.values()), _MAX_SETTINGS + 1))
    if len(combinations) > _MAX_SETTINGS:
        raise OpprofError(
            f"the values of --env make more than {_MAX_SETTINGS} combinations. Give fewer."
        )
    return [dict(zip(values, each, strict=True)) for each in combinations]


def _advised(profile: Profile) -> list[Setting]:
    settings = (setting for advice in profile.advice for setting in advice.settings)
    return list({frozenset(each.items()): each for each in settings if each}.values())


def _say_nothing_to_try(profile: Profile) -> None:
    if not profile.ops:
        say(*profile.warnings)
    for advice in profile.advice:
        say("this needs an edit:", *describe_advice(advice, _ADVICE_WIDTH))
    say("no advice suggests a setting. Name some yourself, as in --env OMP_NUM_THREADS=1,2,4.")


def _failure(result: TrialRun) -> str:
    if not (status := result.exit_code):
        return "was stopped before it did any of the other runs' work"
    names = {128 + each: f" ({each.name})" for each in signal.Signals}
    return f"ended with exit status {status}{names.get(status, '')}"


def _show(result: Trials, arguments: argparse.Namespace) -> None:
    is_json = arguments.format == "json"
    show(trials_as_json(result) if is_json else trials_as_table(result, arguments.command))
