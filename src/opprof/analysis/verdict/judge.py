"""Finds the thread to judge, applies the rules to it, and adds a second cause."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from opprof.analysis.findings import lag_finding, rank_totals
from opprof.analysis.ranks import Lag, find_lag
from opprof.analysis.steady.bounds import awaits_first_request
from opprof.analysis.verdict.blocked_line import line_after_sleep
from opprof.analysis.verdict.driver import find_driver
from opprof.analysis.verdict.figures import Figures, figures_of, limit_of, unseen_in
from opprof.analysis.verdict.rules import RULES, STARVED_SHARE, SecondCause, Verdict
from opprof.analysis.verdict.wall_time import wall_time_of
from opprof.model.process import Process

_SECOND_CAUSE_SHARE = 0.25
_MIN_WORK_WHILE_IDLE = 0.005
# Where these kinds apply, the thread's time says nothing more about what limits the program.
_WITHOUT_SECOND_CAUSE = ("gpu", "unknown")


def judge(processes: Iterable[Process]) -> Verdict:
    """Returns the verdict of the first rule that applies to the thread that drives the program."""
    processes = list(processes)
    lag = find_lag(rank_totals(processes))
    judged = [each for each in processes if lag is None or each.id == lag.process.id]
    if (driver := find_driver(judged)) is None:
        return _without_ops(processes)
    if awaits_first_request(driver.process):
        return _no_requests(driver.process)
    figures = figures_of(wall_time_of(driver))
    verdict = _straggler(lag) if lag else next(filter(None, (rule(figures) for rule in RULES)))
    if verdict.code == "sleeping":
        site = line_after_sleep(figures.wall, verdict.evidence["waiting"])
        verdict = replace(verdict, evidence={**verdict.evidence, "site": site})
    return replace(
        verdict,
        wall_time=figures.wall,
        causes=figures.split.as_mapping(),
        second=_second_cause(verdict, figures),
        waiting_for_cpu=figures.waiting_for_cpu,
        in_other_threads=figures.split.in_other_threads,
        unseen_frameworks=unseen_in(driver.process),
    )


def with_tail(verdict: Verdict, whole: Iterable[Process]) -> Verdict:
    """Adds for how long the judged process was watched after the time that was judged."""
    if (wall := verdict.wall_time) is None:
        return verdict
    key = wall.process.id, wall.process.epoch
    end_ns = next(each.end_ns for each in whole if (each.id, each.epoch) == key)
    return replace(verdict, tail_ns=max(end_ns - wall.end_ns, 0))


def _without_ops(processes: Sequence[Process]) -> Verdict:
    if names := tuple(dict.fromkeys(name for each in processes for name in unseen_in(each))):
        return Verdict("unseen-framework", {}, unseen_frameworks=names)
    if servers := [each for each in processes if each.main_thread.idle_after_ns]:
        return _no_requests(max(servers, key=lambda each: each.main_thread.idle_after_ns))
    return Verdict("no-ops", {})


def _no_requests(process: Process) -> Verdict:
    main = process.main_thread
    startup_ns = process.startup_ns + main.serving_from_ns - process.start_ns if process.ops else 0
    evidence = {"pid": process.pid, "idle_ns": main.idle_after_ns, "startup_ns": startup_ns}
    return Verdict("no-requests", evidence, "idle")


def _straggler(lag: Lag) -> Verdict:
    finding = lag_finding(lag)
    return Verdict(finding.code, finding.evidence, "straggler", rank=lag.process.rank)


def _second_cause(verdict: Verdict, figures: Figures) -> SecondCause | None:
    """Returns the largest cause that the verdict does not name, if it is large enough."""
    if verdict.kind in _WITHOUT_SECOND_CAUSE:
        return None
    named = {"idle": "requests"}.get(verdict.kind, verdict.kind)
    if verdict.code == "paused":
        named = verdict.evidence["cause"].kind
    causes = figures.split.as_mapping()
    others: dict[str, float] = {
        cause: share
        for cause, share in causes.items()
        if named not in (cause, limit_of(cause)) and limit_of(cause) != "overhead"
    }
    if named != "overhead":
        others |= {"python": figures.python, "framework": figures.framework}
    else:
        others.pop("compute", None)  # the sentence compares overhead with it already
    if verdict.kind == "idle":
        busiest = SecondCause(*max(others.items(), key=lambda item: item[1]))
        return busiest if busiest.share >= _MIN_WORK_WHILE_IDLE else None
    others.pop("unclassified", None)
    if verdict.kind != "starved" and figures.waiting_for_cpu >= STARVED_SHARE:
        others["starved"] = figures.waiting_for_cpu
    second = max(map(SecondCause._make, others.items()), key=lambda each: each.share, default=None)
    return second if second and second.share >= _SECOND_CAUSE_SHARE else None
