"""Records a block of this process. No thread is started: the block is read when it ends."""

from __future__ import annotations

import os
import threading
import time
import uuid
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from typing import Any

from opprof.analysis.profile import Profile
from opprof.errors import OpprofError
from opprof.instrument import _native, loader
from opprof.instrument.frameworks import chosen_frameworks
from opprof.instrument.lifecycle.shield import shielded_method
from opprof.instrument.options import Options
from opprof.model.process import Process, with_newest_events
from opprof.model.warnings import CodedWarning, Warn
from opprof.sampler.cells import SegmentWithCells, renumber_cells
from opprof.sampler.process import ProcessSampler
from opprof.sampler.segment.mapping import Segment


@cache
def _agent() -> Any:  # noqa: ANN401
    """Returns the agent that launching or attaching has loaded, or else this package's own."""
    own = loader.Package(loader.code_in_folder(os.path.dirname(loader.__file__)), _native)
    installed = loader.install(own)
    return (installed if installed.version == own.version else own).module("agent")


def _begin_block(block: Run, options: Options) -> Segment:
    agent = _agent()
    # An agent of another version that is on is left alone; reading its segment says what is wrong.
    if not agent.is_another_on():
        try:
            agent.begin_block(block, options)
        except OSError as error:
            raise OpprofError(
                f"cannot create opprof's shared memory: {error.strerror}. "
                "Check this process's limits on memory, file size and open files."
            ) from error
    memory = _native.active_segment()
    assert memory is not None
    renumber_cells()
    return SegmentWithCells(memory)


def _update_cpu_time() -> None:
    """Has the kernel bring this thread's CPU time in /proc up to date.

    Otherwise it is that of the last tick, and a block of a few milliseconds seems to have slept.
    """
    time.thread_time_ns()


def _with_own_thread_ending(process: Process, end_ns: int) -> Process:
    """Keeps the calling thread's reading of /proc from counting as the program's Python."""
    tid = threading.get_native_id()
    times = {
        thread: each._replace(end_ns=end_ns)
        if process.threads[thread] == tid and each.start_ns <= end_ns < each.end_ns
        else each
        for thread, each in process.thread_times.items()
    }
    return replace(process, thread_times=times)


class Run:
    """What `opprof.profile()` returns."""

    def __init__(
        self,
        *,
        nested: bool = False,
        gpu: bool = True,
        sites: bool = False,
        shapes: bool = False,
        memory: bool = False,
        frameworks: str | Iterable[str] = Options.frameworks,
    ) -> None:
        try:
            chosen = chosen_frameworks(frameworks if isinstance(frameworks, str) else [*frameworks])
        except ValueError as error:
            raise OpprofError(str(error)) from None
        self._options = Options(
            nested=nested, gpu=gpu, sites=sites, shapes=shapes, memory=memory, frameworks=chosen
        )
        self._sampler: ProcessSampler | None = None
        self._at_entry: Process | None = None
        self._began_ns = 0
        self._result: Profile | None = None

    def __enter__(self) -> Run:
        if self._sampler is not None:
            raise OpprofError("this block is running already: call opprof.profile() for another.")
        try:
            self._begin()
        except BaseException:  # also what a signal's handler raises once the hooks are in
            self._end()
            raise
        return self

    # Unshielded, a Ctrl-C during the block's last op would be raised on entering this method.
    @shielded_method
    def __exit__(self, *exception: object) -> None:
        try:
            self._result = self._read(is_last=True)
        finally:
            self._end()

    @shielded_method
    def _begin(self) -> None:
        segment = _begin_block(self, self._options)
        _agent().flush()
        self._sampler = ProcessSampler(segment, os.getpid(), identity=uuid.uuid4().hex)
        self._sampler.skip_earlier_events()
        self._sampler.poll()
        self._at_entry = self._sampler.totals()
        _update_cpu_time()
        self._sampler.thread_times.begin_block()
        self._began_ns = time.monotonic_ns()

    @shielded_method
    def _end(self) -> None:
        self._sampler = None
        _agent().end_block(self)

    def result(self) -> Profile:
        """Returns the figures of the block; inside it, those so far."""
        if self._sampler is not None:
            return self._read()
        if self._result is None:
            raise OpprofError("nothing was profiled yet: use `with opprof.profile() as run:`.")
        return self._result

    def __repr__(self) -> str:
        state = "running" if self._sampler else self._result or "not started"
        return f"<Run: {state}>"

    def _repr_html_(self) -> str | None:
        return self._result._repr_html_() if self._result and not self._sampler else None

    def _repr_mimebundle_(self, **_filters: object) -> dict[str, str] | None:
        return self._result._repr_mimebundle_() if self._result and not self._sampler else None

    def _read(self, *, is_last: bool = False) -> Profile:
        ended_ns = time.monotonic_ns()
        assert self._sampler is not None and self._at_entry is not None
        _agent().flush(self if is_last else None)
        _update_cpu_time()
        self._sampler.thread_times.mark_block_end()
        self._sampler.poll(is_last=is_last)
        process = self._sampler.process()
        if self._at_entry.ops or self._at_entry.ranges:
            process = process.since(self._at_entry)
        # opprof's own reading is no part of the block, but other threads may have run meanwhile.
        if not process.gpu:  # or else the reading has waited for the block's work
            process = _with_own_thread_ending(process, ended_ns)
        times = process.thread_times.values()
        start_ns = min([self._began_ns, *(each.start_ns for each in times)])
        end_ns = (
            process.end_ns if process.gpu else max([ended_ns, *(each.end_ns for each in times)])
        )
        process = replace(process, start_ns=start_ns, end_ns=end_ns, startup_ns=0, complete=is_last)
        process = replace(
            process, is_whole_run=is_last and not self._sampler.segment.header("warmup_ns")
        )
        nested = bool(self._sampler.segment.header("nested"))
        return Profile(tuple(with_newest_events([process])), nested, self._warnings(nested))

    def _warnings(self, nested: bool) -> tuple[CodedWarning, ...]:
        assert self._sampler is not None and self._at_entry is not None
        warnings = []
        if nested != self._options.nested:
            warnings.append(Warn.JOINED_NESTING.of(nested=nested))
        if self._sampler.was_warming_up(self._at_entry.end_ns):
            warnings.append(Warn.JOINED_WARMUP.of())
        return tuple(warnings)
