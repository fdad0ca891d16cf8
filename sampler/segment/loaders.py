"""Reads how long each thread has waited in data loaders."""

from __future__ import annotations

from opprof.instrument import layout
from opprof.model.loaders import Loader, Loaders, LoaderWait, summed_waits
from opprof.model.totals import MAX_FIGURE
from opprof.sampler.cells import numbered_site
from opprof.sampler.segment.mapping import Segment, decode, order_reads

_MAX_WORKERS = 2**31


def read_loaders(segment: Segment, now_ns: int) -> Loaders:
    """Returns the sums so far, in which a wait that is still going on counts until `now_ns`."""
    table = segment.part("loaders")
    count = min(int(table["count"]), layout.MAX_LOADERS)
    order_reads()
    if count:
        segment.notes()  # which tell of the cells that the loops are in
    found = []
    for entry in table["entries"][:count].copy():
        thread, workers, is_persistent, batches, wait_ns, epochs, turnover_ns, length, site = (
            entry.tolist()
        )
        if wait_ns >= 2**63:
            wait_ns = max(wait_ns - 2**64 + now_ns, 0)
        wait = LoaderWait(batches, wait_ns, epochs, min(turnover_ns, wait_ns))
        is_valid = thread < len(segment.threads()) and workers < _MAX_WORKERS
        if is_valid and wait_ns and max(wait) < MAX_FIGURE:
            line = numbered_site(decode(site[:length].tobytes())) or None
            found.append((Loader(thread, line, workers, bool(is_persistent)), wait))
    return summed_waits(found)
