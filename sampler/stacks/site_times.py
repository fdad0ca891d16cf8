"""The ops' exact time at each line, over just the time that was sampled."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection

from opprof.instrument.options import SITES
from opprof.model.stacks import IN_BACKWARD, UNKNOWN_END, SiteKey
from opprof.model.totals import Phase
from opprof.sampler.segment.breakdowns import BreakdownReader
from opprof.sampler.segment.mapping import Segment
from opprof.sampler.segment.totals import RowReader
from opprof.sampler.system.source_lines import lines_of

_NEARLY_ALL = 0.8


class SiteTimes:
    def __init__(self, segment: Segment, pid: int) -> None:
        self._pid = pid
        self._breakdowns = BreakdownReader(segment)
        self._rows = RowReader(segment)
        segment.request_options(SITES)
        self._read_at_ns = 0
        self._of_sites: Counter[SiteKey] = Counter()
        self._of_threads: Counter[int] = Counter()
        self._marked: set[str] = set()
        self.times_ns: Counter[SiteKey] = Counter()
        self.unsited_ns = 0
        self.block_ends: dict[str, int] = {}

    def skip_until(self, now_ns: int) -> None:
        self._breakdowns.poll(writer_is_dead=False)
        self._rows.poll()
        self._read_at_ns = now_ns
        self._of_sites = Counter()
        self._of_threads = Counter()
        for (op, kind, line, is_backward), totals in self._breakdowns.breakdowns().totals.items():
            # A backward op has the line of its forward op, which is not the one that is running.
            site = IN_BACKWARD if is_backward else line
            for phase, timing in totals.phases.items() if kind == "site" else ():
                known_phase: Phase | None = (
                    phase if len(totals.phases) > 1 or phase != "other" else None
                )
                self._of_sites[SiteKey(site, op, known_phase)] += timing.total_ns
        for key, totals in self._rows.totals()[0].items():
            self._of_threads[key.thread] += totals.self_ns

    def add_until(self, now_ns: int, sampled_ns: int, threads: Collection[int]) -> None:
        """Adds the ops' time since the last call, scaled to the `sampled_ns` that has samples."""
        then_ns, sites_before, threads_before = self._read_at_ns, self._of_sites, self._of_threads
        self.skip_until(now_ns)
        share = sampled_ns / max(now_ns - then_ns, 1) if then_ns else 1
        share = 1 if share > _NEARLY_ALL else share
        sited_ns = 0
        for key, ns in (self._of_sites - sites_before).items():
            # The table's overflow is no line.
            if key.site == IN_BACKWARD or key.site.rpartition(":")[2].isdecimal():
                self.times_ns[key] += round(ns * share)
                sited_ns += ns
                if key.op.framework == "user" and key.site not in (IN_BACKWARD, *self._marked):
                    self._find_block(key.site)
        ops_ns = sum(self._of_threads[each] - threads_before[each] for each in threads)
        self.unsited_ns += round(max(ops_ns - sited_ns, 0) * share)

    def _find_block(self, site: str) -> None:
        self._marked.add(site)
        path, _, line = site.rpartition(":")
        if not (lines := lines_of(self._pid, path)):
            self.block_ends[site] = UNKNOWN_END
        elif end := block_end(lines, int(line)):
            self.block_ends[site] = end


def block_end(lines: list[str], first: int) -> int | None:
    """Returns the last line of the `with` block that a mark begins. Lines count from 1."""
    head = lines[first - 1] if 0 < first <= len(lines) else ""
    if not head.lstrip().startswith("with ") or "op(" not in head:
        return None
    last, indent = first, len(head) - len(head.lstrip())
    for number, line in enumerate(lines[first:], first + 1):
        if (code := line.lstrip()) and not code.startswith("#"):
            if len(line) - len(code) <= indent:
                break
            last = number
    return last
