"""Keeps a job sampled and saved, until its last snapshot."""

from __future__ import annotations

import os
import tempfile
import threading
from dataclasses import replace

from opprof.cli.console import FAILURE, say
from opprof.errors import OpprofError
from opprof.model.profile import Profile
from opprof.sampler.job import JobSampler

_POLL_PERIOD_S = 0.04
_SAVE_PERIOD_S = 3.0


class Recording:
    def __init__(self, sampler: JobSampler, output: str | None) -> None:
        self._sampler, self._output = sampler, output
        self._save_error: str | None = None
        self._stopping = threading.Event()
        # Saving has a thread of its own, as the rings would overflow while it lasts.
        self._threads = [
            threading.Thread(target=job, daemon=True) for job in (self._sample, self._keep_saved)
        ]
        self._saving = threading.Lock()
        for thread in self._threads:
            thread.start()

    def totals(self) -> Profile:
        """For the screen, which is also where a failure to save has to show."""
        profile = self._sampler.totals()
        if self._save_error is None:
            return profile
        return replace(profile, run_warnings=(*profile.run_warnings, self._save_error))

    def profile(self) -> Profile:
        return self._sampler.profile()

    def switch_on(self, *extras: str) -> None:
        self._sampler.switch_on(*extras)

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
        self._save()

    def conclude(self, status: int) -> int:
        """opprof's exit status, after `finish`. An unwritten snapshot goes somewhere else."""
        if self._save_error is None:
            return status
        try:
            say(f"{self._save_error} The snapshot is in {self._rescue()} instead.")
        except (OSError, OpprofError):
            say(self._save_error)
        return status or FAILURE

    def _rescue(self) -> str:
        descriptor, path = tempfile.mkstemp(prefix="rescued-", suffix=".opprof")
        os.close(descriptor)
        try:
            self.profile().save(path)
        except OpprofError:
            os.unlink(path)
            raise
        return path

    def _tend(self) -> bool:
        """Runs after each poll, on the sampling thread. Returns whether to go on."""
        raise NotImplementedError

    def _sample(self) -> None:
        while not self._stopping.wait(_POLL_PERIOD_S):
            with self._sampler.noting_faults():
                self._sampler.poll()
                if not self._tend():
                    self._sampler.finish()
                    self._save()
                    return

    def _keep_saved(self) -> None:
        while not self._stopping.wait(_SAVE_PERIOD_S) and self._threads[0].is_alive():
            self._save()

    def _save(self) -> None:
        if self._output is None:
            return
        try:
            with self._saving:
                self.profile().save(self._output)
            self._save_error = None
        except OpprofError as error:
            self._save_error = str(error)
