"""Whole screens, compared with the SVG pictures in __snapshots__.

After changing the screen, run this file with `--snapshot-update`, and look at the new pictures.
"""

import pytest
from syrupy import snapshot  # noqa: F401  (snap_compare needs this fixture, not ours of that name)

import opprof
from opprof.session.feed import SavedFeed
from opprof.tui.app import OpprofApp
from tests.support.helpers import ROOT

NARROW = (80, 24)
WIDE = (150, 36)

# The stored snapshot, the keys to press, and the size of the terminal.
SCREENS = {
    "ops_narrow": ("torch_details", [], NARROW),
    "ops_wide": ("torch_details", [], WIDE),
    "op_detail_narrow": ("torch_details", ["enter"], NARROW),
    "gpu_ops_narrow": ("gpu", [], NARROW),
    "gpu_timeline_narrow": ("gpu", ["2"], NARROW),
    "gpu_timeline_wide": ("gpu", ["2"], WIDE),
    "processes_narrow": ("gpu", ["3"], NARROW),
    "stacks_narrow": ("torch_details", ["5"], NARROW),
    "steps_wide": ("torch_details", ["6"], WIDE),
}


@pytest.mark.parametrize("name", SCREENS)
def test_screen(snap_compare, monkeypatch, name):
    monkeypatch.delenv("NO_COLOR", raising=False)
    fixture, keys, size = SCREENS[name]
    profile = opprof.load(ROOT / "tests" / "fixtures" / f"{fixture}.opprof")
    app = OpprofApp(SavedFeed(profile))
    assert snap_compare(app, press=keys, terminal_size=size)
