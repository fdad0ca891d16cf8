"""Finds how the environments of two runs differ."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from opprof.analysis.diff.run import TimedRun
from opprof.model.process import TRACE_ID, Process


class Difference(NamedTuple):
    """One setting in both runs. None stands for a variable that is not set."""

    name: str
    before: str | None
    after: str | None


def differences(before: TimedRun, after: TimedRun) -> tuple[Difference, ...]:
    """Compares the driving processes. What is not known of both is left out."""
    old, new = before.driving_process, after.driving_process
    old_facts, new_facts = dict(_facts(old)), dict(_facts(new))
    found = [
        Difference(name, value, new_facts[name])
        for name, value in old_facts.items()
        if value and new_facts.get(name)
    ]
    old_variables, new_variables = old.environment.variables, new.environment.variables
    if old_variables is not None and new_variables is not None:
        found += (
            Difference(name, old_variables.get(name), new_variables.get(name))
            for name in sorted({*old_variables, *new_variables})
        )
    return tuple(each for each in found if each.before != each.after)


def _facts(process: Process) -> Iterator[tuple[str, str | None]]:
    environment = process.environment
    yield from process.frameworks.items()
    yield "profiler", "the framework's own" if process.id.startswith(TRACE_ID) else "opprof"
    yield "python", environment.python
    for framework, count in environment.thread_counts.items():
        yield f"{framework} threads", str(count)
    yield "cpu", environment.cpu
    yield "affinity", _cpus(environment.affinity)
    yield "cpu quota", _cpus(environment.cpu_quota)
    yield "gpu", ", ".join(sorted(set(process.device_names.values())))


def _cpus(count: float | None) -> str | None:
    if count is None:
        return None
    return "none" if count == math.inf else f"{count:g} CPU{'' if count == 1 else 's'}"
