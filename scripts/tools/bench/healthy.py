"""Follows every item of advice that healthy programs get, and measures the gain without opprof."""

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence

import opprof
from opprof.analysis.advice import Advice
from tools.bench import healthy_programs
from tools.bench.figure import Figure

_RECORDED_S, _TURN_S, _ROUNDS = 3, 1, 7


def measure() -> Iterator[Figure]:
    """Measures all programs, or those in the variable PROGRAMS, with commas between them."""
    chosen = os.environ.get("PROGRAMS", ",".join(healthy_programs.PROGRAMS)).split(",")
    for name in chosen:
        command = [sys.executable, healthy_programs.__file__, name]
        with tempfile.TemporaryDirectory() as folder:
            record = [sys.executable, "-m", "opprof", "record", "-o", f"{folder}/run", "--"]
            with _running([*record, *command], {}) as seconds_per_lap:
                seconds_per_lap(_RECORDED_S)
            profile = opprof.load(f"{folder}/run")
        yield Figure(f"{name}, advice", len(profile.advice), "", profile.verdict.kind, decimals=0)
        for advice in profile.advice:
            yield _follow(advice, name, command)


def _follow(advice: Advice, name: str, command: list[str]) -> Figure:
    can_edit = advice.rule in healthy_programs.EDITS.get(name, ())
    if not can_edit and not advice.settings:
        return Figure(f"  {advice.rule}", 0, "×", f"NOT FOLLOWED: {advice.text}", at_least=1)
    setting = {} if can_edit else advice.settings[0]
    # Two processes take turns, as loading a model takes longer than measuring it.
    with _running(command, {}) as before, _running([*command, advice.rule], setting) as after:
        before(0)
        after(0)
        gains = [before(_TURN_S) / after(_TURN_S) for _ in range(_ROUNDS)]
    promised = f"; promised at most {advice.most_gain:.2f}×" if advice.most_gain else ""
    remark = f"{min(gains):.2f} to {max(gains):.2f}{promised}"
    gain = statistics.median(gains)
    return Figure(f"  {advice.rule}", gain, "×", remark, at_least=1.01, decimals=2)


@contextlib.contextmanager
def _running(
    command: Sequence[str], setting: Mapping[str, str]
) -> Iterator[Callable[[float], float]]:
    """Gives a function that lets the program run for some seconds, and returns a lap's time."""
    pipe, environment = subprocess.PIPE, {**os.environ, **setting}
    with (
        tempfile.TemporaryFile("w+") as errors,
        subprocess.Popen(
            command, env=environment, stdin=pipe, stdout=pipe, stderr=errors, text=True
        ) as program,
    ):

        def seconds_per_lap(seconds: float) -> float:
            assert program.stdin and program.stdout
            print(seconds, file=program.stdin, flush=True)
            if line := program.stdout.readline():
                return float(line)
            errors.seek(0)
            raise RuntimeError(f"{' '.join(command)} failed:\n{errors.read()}")

        yield seconds_per_lap
        program.communicate()
