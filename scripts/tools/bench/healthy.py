"""Follows every item of advice that healthy programs get, and measures the gain without opprof."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence

import opprof
from opprof.analysis.advice import Advice
from tools.bench import healthy_programs
from tools.bench.figure import Figure

_ROUNDS = 3


def measure() -> Iterator[Figure]:
    """Measures all programs, or those in the variable PROGRAMS, with commas between them."""
    chosen = os.environ.get("PROGRAMS", ",".join(healthy_programs.PROGRAMS)).split(",")
    for name in chosen:
        command = [sys.executable, healthy_programs.__file__, name]
        with tempfile.TemporaryDirectory() as folder:
            record = [sys.executable, "-m", "opprof", "record", "-o", f"{folder}/run", "--"]
            _seconds_per_lap([*record, *command], {})
            profile = opprof.load(f"{folder}/run")
        yield Figure(f"{name}, advice", len(profile.advice), "", profile.verdict.kind, decimals=0)
        for advice in profile.advice:
            yield _follow(advice, name, command)


def _follow(advice: Advice, name: str, command: list[str]) -> Figure:
    can_edit = advice.rule in healthy_programs.EDITS.get(name, ())
    if not can_edit and not advice.settings:
        return Figure(f"  {advice.rule}", 0, "×", f"NOT FOLLOWED: {advice.text}", at_least=1)
    setting = {} if can_edit else advice.settings[0]
    gains = [
        _seconds_per_lap(command, {}) / _seconds_per_lap([*command, advice.rule], setting)
        for _ in range(_ROUNDS)
    ]
    promised = f"; promised at most {advice.most_gain:.2f}×" if advice.most_gain else ""
    remark = f"{min(gains):.2f} to {max(gains):.2f}{promised}"
    gain = statistics.median(gains)
    return Figure(f"  {advice.rule}", gain, "×", remark, at_least=1.01, decimals=2)


def _seconds_per_lap(command: Sequence[str], setting: Mapping[str, str]) -> float:
    result = subprocess.run(command, env={**os.environ, **setting}, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"{' '.join(command)} failed:\n{result.stderr}")
    return float(result.stdout.splitlines()[-1])
