"""Reads the totals for each site, module and shape."""

from __future__ import annotations

from opprof.model.details import Details
from opprof.sampler.segment import Segment


class DetailReader:
    def __init__(self, segment: Segment) -> None:
        self._segment = segment

    def request(self, *, sites: bool, shapes: bool) -> None:
        """Asks a process that is being recorded to keep these too."""

    def poll(self, *, writer_is_dead: bool) -> None:
        pass

    def details(self) -> Details:
        return Details()
