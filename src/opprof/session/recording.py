"""Keeps a job sampled and saved, until its last snapshot."""

from __future__ import annotations

import threading
from dataclasses import replace

from opprof.analysis.profile import Profile
from opprof.sampler.job import JobSampler
from opprof.session.sinks.snapshot_file import Saver

_POLL_PERIOD_S = 0.04
_SAVE_PERIOD_S = 3.0


class Recording:
    def __init__(self, sampler: JobSampler, saver: Saver) -> None:
        self._sampler, self._saver = sampler, saver
        self._stopping = threading.Event()
        # Saving has a thread of its own, as the rings would overflow while it lasts.
        self._threads = [
            threading.Thread(target=job, daemon=True) for job in (self._sample, self._keep_saved)
        ]
        for thread in self._threads:
            thread.start()

    @property
    def saved_path(self) -> str | None:
        return self._saver.saved_path

    def totals(self) -> Profile:
        """For the screen, which is also where a failure to save has to show."""
        profile = self._sampler.totals()
        return replace(profile, run_warnings=(*profile.run_warnings, *self._saver.warnings))

    def profile(self) -> Profile:
        return self._sampler.profile()

    def switch_on(self, requested: int) -> None:
        self._sampler.switch_on(requested)

    def finish(self, exit_code: int | None = None, *, cut_short: bool = False) -> None:
        """Takes the last figures and saves them. Later calls do nothing."""
        if self._stopping.is_set():
            return
        self._stopping.set()
        for thread in self._threads:
            thread.join()
        if exit_code is not None:
            with self._sampler.noting_faults():
                self._sampler.set_exit_code(exit_code)
        with self._sampler.noting_faults():
            self._sampler.finish(cut_short=cut_short)
        self._saver.save(self.profile, is_last=True)

    def conclude(self, status: int) -> int:
        """opprof's exit status, after `finish`."""
        return self._saver.conclude(self.profile, status)

    def _tend(self) -> bool:
        """Runs after each poll, on the sampling thread. Returns whether to go on."""
        raise NotImplementedError

    def _sample(self) -> None:
        while not self._stopping.wait(_POLL_PERIOD_S):
            with self._sampler.noting_faults():
                self._sampler.poll()
                if not self._tend():
                    self._sampler.finish()
                    self._saver.save(self.profile)
                    return

    def _keep_saved(self) -> None:
        while not self._stopping.wait(_SAVE_PERIOD_S) and self._threads[0].is_alive():
            self._saver.save(self.profile)
