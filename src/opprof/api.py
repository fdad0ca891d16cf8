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
    paths = (path, *more_paths)
    for each in paths:
        if not isinstance(each, str | os.PathLike):
            raise TypeError(
                f"opprof needs a file's path, not {type(each).__name__}. To merge several files, "
                "write opprof.load(*paths)."
            )
    return loading.load([os.path.expanduser(each) for each in paths], nested=nested)


def diff(
    before: Profile | Run | str | os.PathLike[str], after: Profile | Run | str | os.PathLike[str]
) -> Diff:
    """Compare two profiles, blocks or files, as `opprof diff` does."""
    return compare(_as_profile(before), _as_profile(after))


def _as_profile(source: Profile | Run | str | os.PathLike[str]) -> Profile:
    if isinstance(source, Run):
        return source.result()
    return source if isinstance(source, Profile) else load(source)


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
