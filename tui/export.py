"""Saves a snapshot under a name that is not taken."""

from __future__ import annotations

import itertools
import os
import time

from opprof.model.profile import Profile


def export_snapshot(profile: Profile) -> str:
    """Returns the file's name. Raises OpprofError if the working folder cannot be written."""
    stem = time.strftime("opprof-%Y%m%d-%H%M%S")
    names = (f"{stem}{f'-{n}' if n > 1 else ''}.opprof" for n in itertools.count(1))
    name = next(name for name in names if not os.path.lexists(name))
    profile.save(name)
    return name
