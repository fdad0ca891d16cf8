"""Sums over a job that never fall, and that have a bounded number of keys."""

from __future__ import annotations

from collections import Counter

from opprof.analysis.profile import Profile
from opprof.model.gpu import UNKNOWN_STREAM, GpuKind
from opprof.model.histogram import Histogram
from opprof.model.keys import OpName
from opprof.model.process import Process
from opprof.model.steps import StepKind, Steps
from opprof.model.totals import Phase, totals_since
from opprof.session.history import ProcessKey, key_of

MAX_OPS = 500
OTHER_OPS = OpName("(other ops)", "")


class RunningTotals:
    """Adds what each process did since its last reading.

    A profile's own sums can fall, because a job keeps only so many of its ended processes, and
    because steps are counted anew when their kind changes.
    """

    def __init__(self) -> None:
        self.calls: Counter[OpName] = Counter()
        self.total_ns: Counter[OpName] = Counter()
        self.phase_ns: Counter[tuple[OpName, Phase]] = Counter()
        self.op_gpu_ns: Counter[OpName] = Counter()
        self.device_ns: Counter[tuple[int | None, GpuKind]] = Counter()
        self.step_ns: Counter[StepKind] = Counter()
        self.step_histograms: dict[StepKind, Histogram] = {}
        self._named_ops: set[OpName] = set()
        self._last_read: dict[ProcessKey, Process] = {}

    def add(self, profile: Profile) -> None:
        self._name_ops(profile)
        last_read = {}
        for process in profile.processes:
            earlier = self._last_read.get(key_of(process)) or process.without_measurements()
            if process is not earlier:
                self._add_ops(process, earlier)
                self._add_gpu(process, earlier)
                self._add_steps(process.steps.since(earlier.steps) if process.steps else None)
            last_read[key_of(process)] = process
        self._last_read = last_read

    def _name_ops(self, profile: Profile) -> None:
        """Gives the places that are left to the costliest new ops. An op keeps its place."""
        if len(self._named_ops) < MAX_OPS:
            names = (OpName(row.name, row.framework) for row in profile.rows())
            new = [name for name in names if name not in self._named_ops]
            self._named_ops.update(new[: MAX_OPS - len(self._named_ops)])

    def _key(self, op: OpName) -> OpName:
        return op if op in self._named_ops else OTHER_OPS

    def _add_ops(self, process: Process, earlier: Process) -> None:
        for key, totals in totals_since(process.ops, earlier.ops).items():
            op = self._key(key.op)
            self.calls[op] += totals.whole.calls
            self.total_ns[op] += totals.whole.total_ns
            for phase, timing in totals.phases.items():
                self.phase_ns[op, phase] += timing.total_ns

    def _add_gpu(self, process: Process, earlier: Process) -> None:
        if process.gpu is None:
            return
        for key, totals in process.gpu.since(earlier.gpu).totals.items():
            device = None if key.stream == UNKNOWN_STREAM else key.stream.device
            self.device_ns[device, key.work.kind] += totals.whole.total_ns
            if op := key.origin.op_name:
                self.op_gpu_ns[self._key(op)] += totals.whole.total_ns

    def _add_steps(self, steps: Steps | None) -> None:
        if steps is None:
            return
        earlier = self.step_histograms.get(steps.kind, Histogram())
        self.step_histograms[steps.kind] = Histogram.combined([earlier, steps.totals.histogram])
        self.step_ns[steps.kind] += steps.totals.whole.total_ns
