"""A profile: the processes of a run, and the tables that follow from them."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

from opprof.analysis.advice import Advice
from opprof.analysis.compiles import Compile, compiles, fused_kernels, graph_breaks
from opprof.analysis.findings import Finding, gpu_findings, rank_findings
from opprof.analysis.gpu.collectives import CollectiveStats, collective_stats
from opprof.analysis.gpu.summary import GpuSummary, KernelStats, gpu_summary, kernel_stats
from opprof.analysis.hangs.open_calls import OpenCall, open_calls
from opprof.analysis.hangs.parties import Hang
from opprof.analysis.hangs.search import find_hang
from opprof.analysis.hangs.verdict import stuck_verdict
from opprof.analysis.layers.tree import Layer, layer_tree
from opprof.analysis.memory.summary import MemoryUse, memory_use
from opprof.analysis.op_table import Grouping, OpsByName, OpStats, op_stats
from opprof.analysis.places import main_places
from opprof.analysis.stacks.functions import FunctionTime, top_functions
from opprof.analysis.steady.state import steady_parts
from opprof.analysis.steps.summary import StepSummary, step_summary, without_startup
from opprof.analysis.verdict.compiling import while_compiling
from opprof.analysis.verdict.judge import judge, with_tail
from opprof.analysis.verdict.rules import Verdict
from opprof.errors import OpprofError
from opprof.model.breakdowns import Site, described_sites
from opprof.model.compiles import FusedKernel, GraphBreak
from opprof.model.gpu import Allocations
from opprof.model.keys import OpName
from opprof.model.op_counters import summed_counters
from opprof.model.process import Process, with_newest_events
from opprof.model.reprs import ShortDict, ShortList, ShortTuple, short_repr
from opprof.model.timeline import MAX_OPENED_EVENTS
from opprof.model.totals import RangeStats, combined_by_key
from opprof.model.warnings import CodedWarning, Warn

if TYPE_CHECKING:
    import pandas


class Readers(NamedTuple):
    """Who may read a file."""

    mode: int
    group: int


class _Ops(OpsByName):
    def __repr__(self) -> str:
        return short_repr(self, "{}")


@dataclass(frozen=True)
class Profile:
    processes: tuple[Process, ...] = ()
    nested: bool = False
    run_warnings: tuple[CodedWarning, ...] = ()  # those that are about no one process
    exit_code: int | None = None  # of the launched command, which may be a mere wrapper
    # Of the files that it was read from. What is written from it must be no more readable.
    sources: frozenset[Readers] = field(default=frozenset(), compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "processes", ShortTuple(self.processes))

    @property
    def has_data(self) -> bool:
        return bool(self.hang or self.open_calls) or any(
            each.ops or each.ranges or each.gpu or (each.stacks and each.stacks.times_ns)
            for each in self.processes
        )

    @cached_property
    def ops(self) -> Mapping[str, OpStats]:
        return _Ops(self.rows())

    @cached_property
    def ranges(self) -> Mapping[str, RangeStats]:
        """Ranges by name, the longest first."""
        by_name = combined_by_key(
            (key.name, totals) for each in self.processes for key, totals in each.ranges.items()
        )
        sums = [(name, RangeStats.of_totals(totals)) for name, totals in by_name.items()]
        return ShortDict(sorted(sums, key=lambda item: (-item[1].total_ns, item[0])))

    @cached_property
    def layers(self) -> Mapping[str, Layer]:
        """The tree of layers by path, with repeated blocks rolled up as in "layers.*.mlp"."""
        return ShortDict(layer_tree(self.processes))

    @cached_property
    def gpu(self) -> GpuSummary | None:
        """None where no GPU was observed."""
        return gpu_summary(self.processes)

    @cached_property
    def kernels(self) -> Sequence[KernelStats]:
        """One row for each op and each kernel, copy or memset it launched; the longest first."""
        return ShortList(kernel_stats(self.processes))

    @cached_property
    def collectives(self) -> Sequence[CollectiveStats]:
        """One row for each collective and number of ranks; the longest first."""
        return ShortList(collective_stats(self.processes))

    @property
    def steady(self) -> Profile:
        """The run without its start-up and its tail, or itself if they cannot be told apart."""
        return self if self._steady_part is None else self._steady_part

    @cached_property
    def _steady_part(self) -> Profile | None:
        """None stands for the whole. A profile that cached itself would wait for the collector."""
        parts = steady_parts(self.processes)
        is_whole = all(map(operator.is_, parts, self.processes))
        return None if is_whole else replace(self, processes=parts)

    @cached_property
    def open_calls(self) -> Sequence[OpenCall]:
        """The ops and collectives that had begun and not ended; the oldest first."""
        return ShortList(open_calls(self.processes))

    @cached_property
    def hang(self) -> Hang | None:
        """None unless the job is stuck, or was when it ended."""
        return find_hang(self.processes, self.exit_code)

    @cached_property
    def verdict(self) -> Verdict:
        """Where the job is stuck, or else what limits its driving thread in the steady state."""
        if self.hang:
            return stuck_verdict(self.hang)
        return while_compiling(
            with_tail(judge(self.steady.processes), self.processes), self.processes
        )

    @cached_property
    def compiles(self) -> Sequence[Compile]:
        """Each function's compiles by torch.compile or JAX; those that took longest first."""
        return ShortList(compiles(self.processes))

    @cached_property
    def graph_breaks(self) -> Sequence[GraphBreak]:
        return ShortList(graph_breaks(self.processes))

    @cached_property
    def fused_kernels(self) -> Mapping[OpName, FusedKernel]:
        """The ops and lines of each kernel that Inductor generated."""
        return ShortDict(fused_kernels(self.processes))

    @cached_property
    def findings(self) -> Sequence[Finding]:
        """The verdict, whether a rank lags, and how busy each GPU was."""
        if self.hang:
            return [self.verdict]
        verdicts = [self.verdict] if self.verdict.is_worth_stating else []
        steady = self.steady.processes
        return [*verdicts, *rank_findings(steady), *gpu_findings(steady)]

    @cached_property
    def advice(self) -> Sequence[Advice]:
        """What to change, the largest gain first. It is empty for a healthy program."""
        # The rules are functions of a profile, so they can only be imported when they are needed.
        from opprof.advice.selection import advise

        return advise(self)

    @property
    def overhead(self) -> float | None:
        """An estimate of how much longer that thread took under opprof: 0.05 for 5%."""
        wall_time = self.verdict.wall_time
        return None if wall_time is None else wall_time.overhead

    @cached_property
    def steps(self) -> StepSummary | None:
        """None where no step has ended."""
        return step_summary(self.processes)

    @cached_property
    def steady_steps(self) -> StepSummary | None:
        """The steps that the verdict is about: all but those of the start-up."""
        return self.steps and without_startup(self.steps, self.steady.steps)

    @cached_property
    def lagging_steps(self) -> StepSummary | None:
        """The steady steps of the rank that lags, which an average with those that wait hides."""
        if self.verdict.kind != "straggler":
            return None
        rank = self.verdict.rank
        return step_summary(each for each in self.steady.processes if each.rank == rank)

    @cached_property
    def functions(self) -> Sequence[FunctionTime] | None:
        """The sampled Python functions, the longest first. None if recorded without --stacks."""
        has_stacks = any(process.stacks for process in self.processes)
        return ShortList(top_functions(self.processes)) if has_stacks else None

    @cached_property
    def sites(self) -> Mapping[str, Site]:
        """By the "PATH:LINE" that is a row's group under `rows("line")`."""
        return ShortDict(described_sites([process.breakdowns for process in self.processes]))

    @cached_property
    def places(self) -> Mapping[OpName, str]:
        """The layer or line that has most of each op's time."""
        return main_places(self.processes, self.sites)

    @cached_property
    def memory_use(self) -> Sequence[MemoryUse]:
        """Each process's memory, and its growth in the steady state; the largest first."""
        return ShortList(memory_use(self.steady.processes))

    @cached_property
    def tensor_memory(self) -> Mapping[OpName | None, Allocations] | None:
        """By op, with None for outside any. None if it was recorded without --memory."""
        counters = summed_counters(process.op_counters for process in self.processes)
        if not counters.keys() >= set(Allocations._fields):
            return None
        columns = [counters[name] for name in Allocations._fields]
        ops = (op for column in columns for op in column)
        return ShortDict((op, Allocations(*(each.get(op, 0) for each in columns))) for op in ops)

    @property
    def duration_ns(self) -> int:
        """The wall time during which any process was being measured."""
        total, covered_until = 0, -(2**63)
        for start, end in sorted(
            (each.start_ns + each.wall_offset_ns, each.end_ns + each.wall_offset_ns)
            for each in self.processes
        ):
            total += max(end - max(start, covered_until), 0)
            covered_until = max(covered_until, end)
        return total

    @property
    def lost_events(self) -> int:
        """Timeline events that were overwritten before they were read. No CPU total needs them."""
        return sum(process.lost_events for process in self.processes)

    @property
    def complete(self) -> bool | None:
        """False if a process went unrecorded, or if its recording ended early.

        --duration and a detach are not early. None where it is not known, as in opprof 0.1's files.
        """
        states = {process.complete for process in self.processes}
        if False in states:
            return False
        return True if states == {True} else None

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(warning.text for warning in self.coded_warnings)

    @property
    def coded_warnings(self) -> tuple[CodedWarning, ...]:
        of_processes = (warning for process in self.processes for warning in process.warnings)
        warnings = (*self.run_warnings, *of_processes, *self._cut_short_warning())
        # By text, as the same warning has no code in an older snapshot.
        return tuple({warning.text: warning for warning in warnings}.values())

    def rows(self, by: Grouping | Literal["line", "layer"] = "op") -> list[OpStats]:
        """One row for each op, or each op and value of `by`; the largest Ratio first."""
        return ShortList(op_stats(self.processes, by))

    def since(self, earlier: Profile) -> Profile:
        """What came after an earlier profile of the same run."""
        before = {(process.id, process.epoch): process for process in earlier.processes}
        processes = (
            process.since(start) if (start := before.get((process.id, process.epoch))) else process
            for process in self.processes
        )
        return replace(self, processes=tuple(processes))

    # The formats import this module, so these methods import them only when they are called.

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a snapshot that `opprof.load` and the commands open, or for "*.html" a page."""
        from opprof.formats.output_file import is_page_name

        path = os.path.expanduser(path)
        if is_page_name(path):
            from opprof.formats.html import pages

            pages.save_page(self, path)
        else:
            from opprof.formats.snapshot import file

            file.save(self, path)

    def to_pandas(
        self, by: Grouping | Literal["line", "layer", "kernel"] = "op"
    ) -> pandas.DataFrame:
        """The rows of `opprof report --by`. A figure that was not measured is missing."""
        from opprof.formats import data_frame

        return data_frame.as_data_frame(self, by)

    def _repr_html_(self) -> str:
        from opprof.formats.html import fragments

        return fragments.report_fragment(self)

    def _repr_mimebundle_(self, **_filters: object) -> dict[str, str]:
        """Unlike `_repr_pretty_`, this leaves a profile within a list as one line."""
        from opprof.formats import display

        return {"text/plain": display.profile_text(self)}

    def _cut_short_warning(self) -> Iterator[CodedWarning]:
        hosts = {each.host for each in self.processes if each.complete is False}
        codes = {warning.code for warning in self.run_warnings}
        # If the agent loaded nowhere, its own warning says all that there is to say.
        if not hosts or (Warn.AGENT_NOT_LOADED.code in codes and not self.has_data):
            return
        is_everywhere = hosts == {each.host for each in self.processes}
        where = "" if is_everywhere or "" in hosts else f" on {', '.join(sorted(hosts))}"
        yield Warn.PARTIAL.of(where=where)

    def __repr__(self) -> str:
        return f"<Profile: {len(self.ops)} ops in {self.duration_ns / 1e9:.3g} s>"


def merge(profiles: Sequence[Profile]) -> Profile:
    """Of two records of one process and epoch, the newer stands."""
    if len({profile.nested for profile in profiles}) > 1:
        raise OpprofError(
            "cannot merge profiles recorded with and without --nested, because their rows mean "
            "different things. Open them one at a time, or record them alike. A trace is nested "
            "if it is opened with --nested."
        )
    newest: dict[tuple[str, int], Process] = {}
    for process in (process for profile in profiles for process in profile.processes):
        known = newest.get((process.id, process.epoch))
        if known is None or _recency(process) > _recency(known):
            newest[process.id, process.epoch] = process
    warnings = dict.fromkeys(warning for each in profiles for warning in each.run_warnings)
    processes = tuple(with_newest_events(list(newest.values()), MAX_OPENED_EVENTS))
    exit_codes = [each.exit_code for each in profiles if each.exit_code is not None]
    exit_code = max(exit_codes, default=None)
    sources = frozenset(source for each in profiles for source in each.sources)
    return Profile(processes, profiles[0].nested, tuple(warnings), exit_code, sources)


def _recency(process: Process) -> tuple[int, bool, bool]:
    return process.end_ns, process.exit_code is not None, bool(process.complete)
