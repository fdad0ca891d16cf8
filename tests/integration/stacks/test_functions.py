"""A long call of a library heads the report and the flame graph, under the user's own frame."""

import pytest

from opprof.session.feed import SavedFeed
from tests.support.helpers import PROGRAMS, cli, program_command, report_json
from tests.support.viewer import on_screen


def test_a_fit_heads_the_report_and_the_flame_graph(record, snapshot):
    pytest.importorskip("sklearn")
    profile, stdout, _ = record(program_command("forest"), "--stacks")
    lines = (PROGRAMS / "forest.py").read_text().splitlines()
    [number] = (at for at, line in enumerate(lines, 1) if line.endswith("# fits"))
    functions = {each["function"]: each for each in report_json(snapshot)["functions"]}
    fit, own = functions["BaseForest.fit"], functions["checksum"]
    assert fit["site"].endswith(f"forest.py:{number}")
    share = fit["time_ns"] / (fit["time_ns"] + own["time_ns"])
    assert share == pytest.approx(float(stdout), abs=0.2)
    report = cli("report", snapshot).stdout
    assert report.partition("Python function")[2].splitlines()[1].startswith("BaseForest.fit")

    @on_screen(lambda: SavedFeed(profile), size=(140, 30))
    async def look(viewer):
        await viewer.press("5")
        assert await viewer.line_with("<module> (forest.py)")
        assert await viewer.line_with("BaseForest.fit")

    look()
