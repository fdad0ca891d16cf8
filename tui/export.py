"""Saves a snapshot under a name that is not taken."""

from __future__ import annotations

import itertools
import os
import time
from pathlib import Path

from opprof import log
from opprof.analysis.profile import Profile
from opprof.errors import OpprofError


def export_snapshot(profile: Profile) -> str:
    """Returns the file's name. Raises OpprofError if the working folder cannot be written."""
    stem = time.strftime("opprof-%Y%m%d-%H%M%S")
    names = (f"{stem}{f'-{n}' if n > 1 else ''}.opprof" for n in itertools.count(1))
    name = next(filter(_take, names))
    try:
        profile.save(name)
    except OpprofError:
        with log.suppress(OSError):
            os.unlink(name)
        raise
    return name


def _take(name: str) -> bool:
    """In one step, as screens on several nodes may export to one folder in the same second."""
    try:
        Path(name).touch(exist_ok=False)
    except FileExistsError:
        return False
    except OSError as error:
        raise OpprofError(
            f"cannot write {name}: {error.strerror}. Run opprof in a writable folder, or use -o."
        ) from error
    return True
