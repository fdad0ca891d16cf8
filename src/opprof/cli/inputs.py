"""The files that a command reads: opening them, and not writing over them."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence

from opprof.cli.progress import reading_progress
from opprof.errors import OpprofError
from opprof.formats import files
from opprof.model.profile import Profile


def open_files(paths: Sequence[str], *, nested: bool = False) -> Profile:
    with reading_progress() as progress:
        return files.load(paths, nested=nested, progress=progress)


def open_for_comparison(path: str, *, nested: bool = False) -> Profile:
    """A recording that caught nothing must not pass for one in which nothing got slower."""
    profile = open_files([path], nested=nested)
    if not profile.ops:
        why = " ".join(profile.warnings) or "Record it again."
        raise OpprofError(f"{path} has no ops to compare. {why}")
    return profile


def refuse_to_lose(inputs: Sequence[str], output: str, *, writes_snapshot: bool) -> None:
    """Only merging into one of the snapshots keeps all that it had."""
    for given in inputs:
        with contextlib.suppress(OSError):  # opening the input will say what is wrong with it
            is_folder = os.path.isdir(given)
            paths = files.files_in(given) if is_folder else [given]
            if not any(os.path.samefile(path, output) for path in paths):
                continue
            kind = files.kind_of(output)
            # Of a folder, an earlier export is no input.
            if (kind == "snapshot" and writes_snapshot) or (kind is None and is_folder):
                continue
            raise OpprofError(
                f"the command would replace its own input, {output}. Choose another -o."
            )
