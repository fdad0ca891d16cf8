"""Tells the user's own files from those of libraries, by where they are installed."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from opprof.instrument.frameworks import PACKAGES
from opprof.model.stacks import Frame

# Code is ranked as in the agent: a site is the innermost frame of the highest rank. The agent's
# rules cannot be imported here, so a test compares the two.
FRAMEWORK, STANDARD, INSTALLED, OWN = range(4)
_INSTALLED_FILE = re.compile(r".*(-packages/[^/]+|/bin(?=/[^/]+$))")
_FRAMEWORK_FILE = re.compile(
    rf"-packages/({'|'.join(PACKAGES)})/|/opprof/instrument/|/torchinductor_"
    r"|^<(eval_with_key|__array_function__|opprof agent>)|^__init__$"
)
_STANDARD_FILE = re.compile(r"/lib(64)?/python3\.\d+t?/|^<frozen ")


def package_of(frame: Frame) -> str:
    """Returns the path of the installed library that the frame is in, or ""."""
    found = _INSTALLED_FILE.match(frame.path)
    return found[0] if found else frame.package


def rank_of(frame: Frame, own_packages: Collection[str] = ()) -> int:
    path = frame.path
    if not path or _FRAMEWORK_FILE.search(path) or frame.package.rpartition("/")[2] in PACKAGES:
        return FRAMEWORK
    if package := package_of(frame):
        return OWN if package in own_packages else INSTALLED
    return STANDARD if _STANDARD_FILE.search(path) else OWN


def is_own(frame: Frame) -> bool:
    return rank_of(frame) == OWN


def is_standard(path: str) -> bool:
    return rank_of(Frame("", path, 0)) == STANDARD


def calling_frame(frames: Sequence[Frame]) -> Frame | None:
    """Returns the innermost frame of the highest rank. The frames are given outermost first."""
    return max(reversed(frames), key=rank_of, default=None)
