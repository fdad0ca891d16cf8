"""Compares a profile with the counts that its program has kept itself."""

import json
import shutil
from pathlib import Path

import opprof
from opprof.instrument import _native
from tests.support.helpers import assert_adds_up

NOT_FOR_MARKS = shutil.ignore_patterns("*.so", "native", "__pycache__")


def by_range(profile):
    return {f"{row.name}/{row.group}": row.calls for row in profile.rows("range")}


def assert_matches_tally(profile, stdout):
    counted, tally = by_range(profile), json.loads(stdout)
    assert counted == tally, sorted(counted.items() ^ tally.items())
    assert not profile.warnings, profile.warnings
    assert sum(op.self_ns for op in profile.ops.values()) <= profile.duration_ns
    assert_adds_up(profile)


def with_marks(folder):
    """The environment for a Python that has no opprof. It shares the agent's native core."""
    shutil.copytree(Path(opprof.__file__).parent, folder / "opprof", ignore=NOT_FOR_MARKS)
    (folder / "opprof" / "instrument" / Path(_native.__file__).name).symlink_to(_native.__file__)
    return {"PYTHONPATH": str(folder)}
