"""The parts of the Python API that need more than the standard library."""

from __future__ import annotations

import os
from collections.abc import Iterable

from opprof.analysis.diff.compare import Diff, compare
from opprof.analysis.profile import Profile
from opprof.formats import loading
from opprof.instrument.options import Options
from opprof.session.in_process import Run

__all__ = ["Diff", "Profile", "Run", "diff", "load", "profile"]


def load(
    path: str | os.PathLike[str], *more_paths: str | os.PathLike[str], nested: bool = False
) -> Profile:
    """Open a snapshot, a trace (torch, Paddle, ONNX Runtime) or a folder of them, or merge several.

    `nested` gives a trace's inner ops rows of their own. Raises OpprofError for any other file.
    """
    return loading.load((path, *more_paths), nested=nested)


def diff(before: Profile | str | os.PathLike[str], after: Profile | str | os.PathLike[str]) -> Diff:
    """Compare two profiles, or the files that hold them, as `opprof diff` does."""
    return compare(*(each if isinstance(each, Profile) else load(each) for each in (before, after)))


def profile(
    *,
    nested: bool = False,
    gpu: bool = True,
    sites: bool = False,
    shapes: bool = False,
    memory: bool = False,
    frameworks: str | Iterable[str] = Options.frameworks,
) -> Run:
    """Profile this process, on all its threads, for the length of a `with` block."""
    return Run(
        nested=nested, gpu=gpu, sites=sites, shapes=shapes, memory=memory, frameworks=frameworks
    )
