"""Builds a Profile from what a job's processes had recorded at one moment."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from opprof import log
from opprof.analysis.hangs.search import processes_in_doubt
from opprof.analysis.profile import Profile
from opprof.model.process import Process, with_newest_events
from opprof.model.timeline import MAX_EVENTS
from opprof.model.warnings import Warn
from opprof.sampler.ended_processes import has_figures
from opprof.sampler.job_problems import describe_error
from opprof.sampler.process import ProcessCapture


class JobCapture:
    """Shares no mutable state with the samplers, so any thread may use it."""

    def __init__(
        self, job: Profile, ended: Sequence[Process], live: Sequence[ProcessCapture], complete: bool
    ) -> None:
        """`job` has one process, the launched command, which is shown if no other was seen."""
        self._job = job
        self._ended = ended
        self._live = live
        self._complete = complete
        self.totals = replace(job, processes=self._shown([each.totals for each in live]))

    def with_events(self, limit: int = MAX_EVENTS) -> Profile:
        """Builds the whole profile, with slices and the newest events. This can take a while."""
        shown = self._shown([_with_events(each, limit) for each in self._live])
        is_whole_run = bool(self._job.processes[0].is_whole_run)
        processes = tuple(
            replace(
                each,
                complete=self._complete and each.complete is not False,
                is_whole_run=is_whole_run,
            )
            for each in with_newest_events(shown, limit)
        )
        return replace(self._job, processes=processes)

    def _shown(self, live: Sequence[Process]) -> tuple[Process, ...]:
        [root] = self._job.processes
        seen = [*self._ended, *live]
        needed = processes_in_doubt(seen, root.exit_code)
        # A job's helpers, such as a resource tracker, would only clutter the list.
        shown = [each for each in seen if has_figures(each) or each.warnings or each.id in needed]
        shown = shown or seen or [root]
        shown.sort(key=lambda process: (process.pid != root.pid, process.pid))
        # Only a parent learns an exit code, and opprof is the parent of the command alone.
        return tuple(
            replace(each, exit_code=root.exit_code) if each.pid == root.pid else each
            for each in shown
        )


def _with_events(capture: ProcessCapture, limit: int) -> Process:
    """Falls back to the totals, so that one process's bad events cost no other its figures."""
    try:
        return capture.with_events(limit)
    except Exception as error:
        log.exception(error)
        warning = Warn.INTERNAL_ERROR.of(error=describe_error(error))
        return replace(capture.totals, warnings=(warning, *capture.totals.warnings))
