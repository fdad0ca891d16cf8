"""What a rule returns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from opprof.analysis.advice import Setting
from opprof.model.keys import OpName

# Time that belongs to no op. "python" is the time between ops that has no other name, and "thread"
# is for a cause that slows down all that the thread does.
OutsideOps = Literal["python", "input", "gc", "gil", "compile", "thread", "gpu idle", "gpu busy"]


class Place(NamedTuple):
    """Where time goes. Two rules that name the same place may be claiming the same time."""

    what: OpName | OutsideOps
    part: str | None = None  # a line's "PATH:LINE", a kind of GPU time, or None for all of it

    @property
    def is_on_gpu(self) -> bool:
        return self.what in ("gpu idle", "gpu busy")

    def overlaps(self, other: Place) -> bool:
        if self.what == other.what:
            return self.part == other.part or None in (self.part, other.part)
        both = (self.what, other.what)
        # Whatever the CPU does may be the reason for which the GPU is idle.
        return "gpu busy" not in both and ("thread" in both or "gpu idle" in both)


@dataclass(frozen=True, slots=True, kw_only=True)
class Proposal:
    """A mistake that a rule has found, before its cost is weighed."""

    evidence: str  # what was measured, in a sentence or two
    action: str  # what to do, in one short sentence that makes sense after "train.py:41: "
    fix: str  # code or a command to paste
    line: str | None = None  # "PATH:LINE"
    source: str | None = None  # the text of a line that may have run no op
    # The most time that the fix could save the judged thread, over the whole steady state.
    # None is for memory that will run out, which is reported whatever time it costs.
    costs_ns: Mapping[Place, float] | None
    changes_results: bool = False
    settings: tuple[Setting, ...] = ()  # for `opprof try`


def as_export(setting: Setting) -> str:
    """Returns the shell command that makes the setting."""
    return " ".join(["export", *(f"{name}={value}" for name, value in setting.items())])
