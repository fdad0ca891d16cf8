"""Opens the files that a command reads."""

from __future__ import annotations

from collections.abc import Sequence

from opprof.analysis.profile import Profile
from opprof.cli.progress import reading_progress
from opprof.errors import OpprofError
from opprof.formats import loading


def open_files(paths: Sequence[str], *, nested: bool = False) -> Profile:
    with reading_progress() as progress:
        return loading.load(paths, nested=nested, progress=progress)


def open_for_comparison(path: str, *, nested: bool = False) -> Profile:
    """Opens a file, and refuses an empty one, which would pass for a run that got no slower."""
    profile = open_files([path], nested=nested)
    if not profile.ops:
        why = " ".join(profile.warnings) or "Record it again."
        raise OpprofError(f"{path} has no ops to compare. {why}")
    return profile
