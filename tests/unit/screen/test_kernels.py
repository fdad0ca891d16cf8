"""From a graph's replay to its kernels, and the collectives."""

import tempfile
from pathlib import Path

import opprof
from opprof.session.feed import SavedFeed
from tests.support import traces
from tests.support.traces import collective, kernel, op, span
from tests.support.viewer import on_screen

KERNELS = [kernel(1, 20 + 30 * n, 1 + n, f"void ns::k{n}<[red]>(int)") for n in range(12)]
REPLAY = [op("aten::to", 0, 1), span("cuda_runtime", "cudaGraphLaunch", 5, 9, correlation=1)]


def feed(events):
    with tempfile.TemporaryDirectory() as folder:
        return SavedFeed(opprof.load(traces.write(Path(folder, "trace"), events)))


@on_screen(lambda: feed(REPLAY + KERNELS), size=(120, 40))
async def test_a_replay_opens_into_its_kernels(viewer):
    assert "more; g lists all" in await viewer.text()
    await viewer.press("enter")
    assert (await viewer.line_with("  k0")).split()[:2] == ["1.00", "µs"]
    await viewer.press("enter", "g", "g")
    assert "100.0%, 78.0 µs on the GPU" in await viewer.line_with("graph replay")
    assert "void ns::k11<[red]>(int)" in await viewer.text()


@on_screen(lambda: feed(KERNELS), size=(120, 30))
async def test_a_trace_without_ops_opens_on_its_kernels(viewer):
    assert (await viewer.line_with(" k11 ")).split()[:4] == ["k11", "1", "12.0", "µs"]
    await viewer.press("/", *"k3", "enter", "s", "i")
    assert "k11" not in await viewer.text() and " k3 " in await viewer.text()


@on_screen(lambda: feed([op("a", 0, 1), collective(1, 5, 10)]), size=(120, 30))
async def test_the_processes_tab_has_the_collectives(viewer):
    await viewer.press("3")
    assert (await viewer.line_with("all_reduce")).split() == [
        *("all_reduce", "2", "1", "4.00", "kB", "10.0", "µs", "10.0", "µs", "400", "MB/s")
    ]
