"""Tells the user's own files from those of libraries, by their paths."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from opprof.instrument.frameworks import PACKAGES
from opprof.model.stacks import Frame

# Code is ranked as in the agent: a site is the innermost frame of the highest rank. The agent's
# rules cannot be imported here, so a test compares the two.
FRAMEWORK, STANDARD, INSTALLED, OWN = range(4)
INSTALLED_FILE = re.compile(r".*(-packages/[^/]+|/bin(?=/[^/]+$))")
_FRAMEWORK_FILE = re.compile(
    rf"-packages/({'|'.join(PACKAGES)})/|/opprof/instrument/|/torchinductor_"
    r"|^<(eval_with_key|__array_function__|opprof agent>)|^__init__$"
)
_STANDARD_FILE = re.compile(r"/lib(64)?/python3\.\d+t?/|^<frozen ")


def rank_of_file(path: str, own_packages: Collection[str] = ()) -> int:
    if not path or _FRAMEWORK_FILE.search(path):
        return FRAMEWORK
    if package := INSTALLED_FILE.match(path):
        return OWN if package[0] in own_packages else INSTALLED
    return STANDARD if _STANDARD_FILE.search(path) else OWN


def is_own(path: str) -> bool:
    return rank_of_file(path) == OWN


def is_standard(path: str) -> bool:
    return rank_of_file(path) == STANDARD


def calling_frame(frames: Sequence[Frame]) -> Frame | None:
    """Returns the innermost frame of the highest rank. The frames are given outermost first."""
    return max(reversed(frames), key=lambda frame: rank_of_file(frame.path), default=None)
