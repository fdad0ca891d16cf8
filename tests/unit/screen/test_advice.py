"""The advice under the verdict, and its tab."""

import tempfile
from pathlib import Path

import opprof
from opprof.session.feed import SavedFeed
from tests.support import traces
from tests.support.viewer import on_screen


def waiting_gpu():
    """In each 10 ms the GPU idles for 3 ms after a wait, and for 1 ms in the allocator."""
    events = []
    for step in range(100):
        start = step * 10_000
        events += [
            traces.op("aten::mm", start, 20),
            traces.launch(step, start + 5),
            traces.kernel(step, start + 10, 6000),
            traces.op("aten::item", start + 20, 6000),
            traces.span("cuda_runtime", "cudaStreamSynchronize", start + 25, 5990, correlation=-1),
            traces.span("cuda_runtime", "cudaFree", start + 8000, 500, correlation=-1),
            traces.span("cuda_runtime", "cudaMalloc", start + 8500, 500, correlation=-1),
        ]
    with tempfile.TemporaryDirectory() as folder:
        return SavedFeed(opprof.load(traces.write(Path(folder, "trace.json"), events)))


@on_screen(waiting_gpu, size=(140, 30))
async def test_the_best_advice_stands_under_the_verdict_and_leads_to_the_rest(viewer):
    best, other = viewer.feed.latest.profile().advice
    line = await viewer.line_with("▸")
    assert best.action in line and "1 more in Advice" in line
    await viewer.click_on("▸")
    assert best.fix.split("\n")[0] in await viewer.text()
    await viewer.press("down", "c")
    assert other.fix.split("\n")[0] in await viewer.text()
    assert viewer.pilot.app.clipboard == other.fix


@on_screen(waiting_gpu, size=(60, 24))
async def test_a_narrow_screen_keeps_the_gain_and_all_of_the_fix(viewer):
    _, other = viewer.feed.latest.profile().advice
    await viewer.press("7")
    assert "× faster." in await viewer.line_with(other.action[:20])
    assert "`if tensor:`" in await viewer.text()


@on_screen()
async def test_a_healthy_program_has_no_line_of_advice(viewer):
    assert "▸" not in await viewer.text()
    await viewer.press("7")
    assert "No advice" in await viewer.text()
