"""The interval that is on screen. Times are Unix nanoseconds."""

from __future__ import annotations

import numpy as np

from opprof.analysis.spans.index import Times

MIN_SPAN_NS = 1000


class Viewport:
    def __init__(self) -> None:
        self.first_ns, self.last_ns = 0, MIN_SPAN_NS  # of the run
        self.start_ns, self.span_ns = 0, MIN_SPAN_NS

    @property
    def end_ns(self) -> int:
        return self.start_ns + self.span_ns

    @property
    def run_ns(self) -> int:
        return max(self.last_ns - self.first_ns, MIN_SPAN_NS)

    def shows(self, start_ns: int, end_ns: int) -> bool:
        """Returns whether any of this interval is in view."""
        return self.start_ns <= end_ns and start_ns < self.end_ns

    def show(self, start_ns: int, span_ns: int) -> None:
        """Moves the view to this interval, or as near to it as the run allows."""
        self.span_ns = min(max(span_ns, MIN_SPAN_NS), self.run_ns)
        self.start_ns = max(min(start_ns, self.last_ns - self.span_ns), self.first_ns)

    def follow(self, span_ns: int, end_ns: int) -> None:
        """Shows the span that ends at `end_ns`. A shorter run fills the view from the left."""
        self.span_ns = max(span_ns, MIN_SPAN_NS)
        self.start_ns = max(end_ns - self.span_ns, self.first_ns)

    def frame(self, start_ns: int, end_ns: int) -> None:
        """Zooms to this interval, with a margin on both sides."""
        span_ns = max((end_ns - start_ns) * 3 // 2, MIN_SPAN_NS)
        self.show((start_ns + end_ns - span_ns) // 2, span_ns)

    def reveal(self, start_ns: int, end_ns: int) -> None:
        if not self.shows(start_ns, end_ns):
            self.show(start_ns - self.span_ns // 4, self.span_ns)

    def pan(self, screens: float) -> None:
        self.show(self.start_ns + round(self.span_ns * screens), self.span_ns)

    def zoom(self, factor: float, fixed_ns: int) -> None:
        span_ns = min(max(round(self.span_ns / factor), MIN_SPAN_NS), self.run_ns)
        self.show(fixed_ns - (fixed_ns - self.start_ns) * span_ns // self.span_ns, span_ns)

    def edges(self, cells: int) -> Times:
        whole, rest = divmod(self.span_ns, cells)
        steps = np.arange(cells + 1)
        edges_ns: Times = self.start_ns + steps * whole + steps * rest // cells
        return edges_ns


def round_step(at_least_ns: float) -> int:
    """Rounds up to the next of 1, 2, 5, 10, 20 and so on."""
    power = 1
    while power * 5 < at_least_ns:
        power *= 10
    return next(power * factor for factor in (1, 2, 5) if power * factor >= at_least_ns)
