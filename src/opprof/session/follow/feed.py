"""The thread that watches the files, and publishes the merged job."""

from __future__ import annotations

import gc
import os
import re
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from operator import attrgetter
from typing import cast

from opprof import log
from opprof.model.warnings import CodedWarning
from opprof.session.feed import Feed, Reading
from opprof.session.follow.job import IN_THE_JOB, RECORDING, Job, Node, judged, merged
from opprof.session.follow.node_file import Content, NodeFile
from opprof.session.follow.wording import ONLY_TOTALS, warnings_about

_POLL_PERIOD_S = 0.5
# About sixteen ranks of a transformer. Their lines and layers have ten times as many rows.
_MAX_DETAILED_ROWS = 1500
_MAX_DETAILED_FILES = 8  # each can have a whole recording's events
_SUFFIX = ".opprof"
_FAILED = "opprof failed to read the files ({error}), so the figures are old. Please report this."
_id = attrgetter("id")


class Follower(Feed):
    """It never has a last reading, as another run may begin in the same folder."""

    is_live = True

    def __init__(self, paths: Sequence[str], clock: Callable[[], float] = time.monotonic) -> None:
        self.paths = paths
        self.clock = clock
        # Called on the follower's thread before a job is published, to do the screen's work.
        self.prepare: Callable[[Job], object] = lambda job: None
        self._files: dict[str, NodeFile] = {}
        self._members: Sequence[NodeFile] = ()  # those that are in the job
        self._gist: object = None  # what the published job was made from
        self._chosen: str | None = None
        self._closeup: NodeFile | None = None
        self._wake = threading.Event()
        self._is_closed = False
        reading = CodedWarning("reading", "Reading the files…")
        empty = Job(run_warnings=(reading,), time_s=clock())
        self.latest = Reading(clock(), empty, lambda: empty)

    @property
    def job(self) -> Job:
        return cast(Job, self.latest.totals)

    @property
    def is_recording(self) -> bool:
        return False  # the recorders are other processes, and take no requests

    def start(self) -> None:
        threading.Thread(target=self._keep_looking, name="follow", daemon=True).start()

    def close(self) -> None:
        """Does not wait for the thread, which a file server that is down may hold for ever."""
        self._is_closed = True
        self._wake.set()

    def choose(self, process_id: str | None) -> None:
        """Has this process read in detail, however large the job is."""
        if process_id != self._chosen:
            self._chosen = process_id
            self._wake.set()

    def look(self) -> None:
        """Reads the files that have changed, and publishes a new job if anything is different."""
        # A large job is half a million new objects, which the collector would walk several times.
        gc.disable()
        try:
            self._look()
        finally:
            gc.enable()

    def _look(self) -> None:
        self._list_files()
        self._read(self._files.values())
        nodes = self._judge()
        # A file is first read without details, as its size is not known until then.
        members = [self._files[each.path] for each in nodes if each.state in IN_THE_JOB]
        self._members = members
        is_detailed = self._is_small()
        if unlike := [each for each in members if each.is_detailed != is_detailed]:
            self._read(unlike)
            nodes = self._judge()
        closeup = None if is_detailed else self._read_closeup(nodes)
        gist = [(each.path, each.state, each.content, each.problem) for each in nodes], closeup
        if gist != self._gist:
            self._gist = gist
            self._publish(nodes, closeup, is_detailed=is_detailed)

    def _keep_looking(self) -> None:
        while not self._is_closed:
            began_s = time.thread_time()
            self._wake.clear()
            try:
                self.look()
            except Exception as error:
                log.exception(error)
                self._gist = None
                warning = CodedWarning("internal-error", _FAILED.format(error=repr(error)))
                job = replace(self.job, run_warnings=(warning,))
                self.latest = self.latest._replace(totals=job)
            # Resting for as long as the work took leaves the screen half of the time.
            self._wake.wait(max(_POLL_PERIOD_S, time.thread_time() - began_s))

    def _list_files(self) -> None:
        listed = {file for path in self.paths for file in _files_at(path)}
        # One that has vanished is remembered until it is known whether its node had finished.
        listed.update(path for path, file in self._files.items() if file.content)
        is_late = self._gist is not None
        self._files = {
            path: self._files.get(path) or NodeFile(path, self.clock(), is_late=is_late)
            for path in sorted(listed, key=_natural)
        }

    def _read(self, files: Iterable[NodeFile]) -> None:
        for file in files:
            # This is asked for each file, because a job that has just begun grows quickly.
            file.look(self.clock(), is_detailed=file in self._members and self._is_small())

    def _is_small(self) -> bool:
        if len(self._members) > _MAX_DETAILED_FILES:
            return False
        contents = (each.content for each in self._members if each.content)
        rows = (len(process.ops) for each in contents for process in each.profile.processes)
        return sum(rows) <= _MAX_DETAILED_ROWS

    def _judge(self) -> Sequence[Node]:
        nodes = judged([*filter(self._is_listed, self._files.values())], self.clock(), time.time())
        removed = [
            each.path
            for each in nodes
            if each.content and each.state != "gone" and self._files[each.path].is_missing
        ]
        for path in removed:
            del self._files[path]
        return self._judge() if removed else nodes

    def _is_listed(self, file: NodeFile) -> bool:
        """Passes over a folder's other files, such as logs, and a folder that is yet to come."""
        is_named = file.path in self.paths and not file.is_missing
        return file.is_snapshot or is_named or file.path.endswith(_SUFFIX)

    def _read_closeup(self, nodes: Sequence[Node]) -> tuple[str, Content] | None:
        """Reads the chosen process's file a second time, in detail."""
        members = (each for each in nodes if each.state in IN_THE_JOB)
        node = next((each for each in members if self._chosen in map(_id, each.processes)), None)
        if node is None:
            self._closeup = None
            return None
        if self._closeup is None or self._closeup.path != node.path:
            self._closeup = NodeFile(node.path, self.clock(), is_late=False)
        self._closeup.look(self.clock(), is_detailed=True)
        return (node.path, content) if (content := self._closeup.content) else None

    def _publish(
        self, nodes: Sequence[Node], closeup: tuple[str, Content] | None, *, is_detailed: bool
    ) -> None:
        now_s = self.clock()
        warnings = [*warnings_about(nodes, self.paths)]
        if not (is_detailed or closeup):
            warnings.append(ONLY_TOTALS)
        near = [
            each._replace(content=closeup[1])
            for each in nodes
            if closeup and each.path == closeup[0]
        ]

        def build(*, is_aligned: bool) -> Job:
            job = merged(nodes, now_s, is_aligned=is_aligned)
            return replace(
                job,
                run_warnings=(*warnings, *job.run_warnings),
                closeup=merged(near, now_s, is_aligned=is_aligned) if near else None,
            )

        job = build(is_aligned=True)
        self.prepare(job)
        self.is_running = any(each.state in RECORDING for each in nodes)
        # The timeline keeps the nodes' own clocks, which are the better guide to single events.
        self.latest = Reading(now_s, job, cache(lambda: build(is_aligned=False)))


def _files_at(path: str) -> list[str]:
    """Hidden files are left out, as they are snapshots that are still being written or copied."""
    try:
        with os.scandir(path) as entries:
            return [each.path for each in entries if each.name[0] != "." and each.is_file()]
    except OSError:  # it is a file, or reading it as one will say what is wrong
        return [path]


def _natural(path: str) -> list[str]:
    return [part.zfill(20) for part in re.split(r"(\d+)", path)]
