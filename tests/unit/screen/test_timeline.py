import re
from dataclasses import replace

import pytest
from rich.cells import cell_len
from textual import events

from opprof.analysis.profile import Profile
from opprof.formats.text.kernel_names import short_name
from opprof.model.gpu import Work
from opprof.model.timeline import Missing
from opprof.session.feed import SavedFeed
from opprof.session.replay import Playback
from opprof.tui.timeline.canvas import Canvas
from tests.support import builders
from tests.support.builders import AWKWARD_NAMES, OnGpu, Span, traced_process
from tests.support.viewer import SimulatedRun, on_screen

WIDE = (160, 45)
SECOND = 10**9


def saved(*processes):
    return lambda: SavedFeed(Profile(processes))


STEP = saved(builders.gpu_process())


async def words(viewer):
    return " ".join((await viewer.text()).split())


def view_of(viewer):
    viewport = viewer.pilot.app.screen.query_one(Canvas).navigator.viewport
    return viewport.start_ns, viewport.span_ns


@on_screen(STEP, WIDE)
async def test_the_op_table_has_gpu_time_kernels_and_a_strip(viewer):
    assert "GPU" in (await viewer.table())[0] and "Infer" not in await viewer.text()
    assert "30.0 µs 75.0%" in " ".join((await viewer.line_with(" aten::linear  ")).split())
    assert "30.0 µs 100.0% 1 30.0 µs gemm" in await words(viewer)
    assert "▏gemm" in await viewer.line_with("stream 7")
    await viewer.press("t")
    assert "stream 7" not in await viewer.text()
    await viewer.press("t")
    await viewer.click_on("▏gemm")
    assert "kernel on GPU 0 stream 7" in await viewer.text()


@on_screen(STEP)
async def test_a_kernel_shows_its_op_delay_and_size_and_leads_to_its_launch(viewer):
    await viewer.press("2")
    await viewer.click_on("▏gemm")
    text = await words(viewer)
    assert "Grid 8×4×1 Block 128×1×1 Op aten::linear Launch delay 5.00 µs Range step" in text
    assert "◆gemm" in text and "◇" in await viewer.line_with("  ops ")
    await viewer.press("l")
    assert "GPU time 30.0 µs Launched gemm" in await words(viewer)
    await viewer.press("l", "n")
    assert "◆ relu kernel" in await words(viewer)
    await viewer.press("escape")
    assert "Longest gaps" in await viewer.text()


@on_screen(STEP, WIDE)
async def test_a_copy_shows_its_ends_and_bandwidth(viewer):
    await viewer.press("2", "down", "down", "n")
    assert "From host To GPU 0 Size 40.0 kB Bandwidth 10.0 GB/s Op aten::to" in await words(viewer)
    await viewer.press("n")
    assert "From GPU 0 To GPU 1 Size 90.0 kB Bandwidth 30.0 GB/s" in await words(viewer)
    assert "130 kB" in await viewer.line_with("Allocated")


STALLED = traced_process(
    [
        Span("load batch", SECOND // 10, SECOND * 7 // 10, "range"),
        Span("aten::mm", SECOND * 8 // 10, 1000),
    ],
    [
        OnGpu("first", 0, SECOND // 10),
        OnGpu("also first", 0, SECOND // 10, stream=8),
        OnGpu("blink", SECOND * 9 // 10, 0, stream=9),
        OnGpu("gemm", SECOND * 8 // 10 + 500, SECOND * 2 // 10 - 500, SECOND * 8 // 10),
    ],
)


@on_screen(saved(STALLED))
async def test_the_longest_gap_is_explained_and_one_key_away(viewer):
    await viewer.press("2")
    assert "GPU 0 busy 30%, idle 700 ms" in await viewer.text()
    assert "700 ms at 100 ms 100% load batch outside any op" in await words(viewer)
    assert (await viewer.line_with("stream 9")).count("▁") == 1  # though it took no time
    await viewer.press("g")
    assert "Ended by gemm" in await words(viewer)
    await viewer.press("l", "enter")
    assert view_of(viewer)[1] == pytest.approx(0.3 * SECOND, rel=0.01)
    await viewer.press("backspace", "escape")
    assert view_of(viewer) == (0, SECOND)
    await viewer.click_on(" at 100 ms")
    assert "◆ GPU 0 idle" in await viewer.text()


def small_kernels(launch_ns):
    spans = [Span("add", 1000 * n, 1000) for n in range(20)]
    work = [OnGpu("add", 1000 * n + 900, 100, launch_ns(n)) for n in range(20)]
    return saved(traced_process(spans, work))


@on_screen(small_kernels(lambda n: 1000 * n + 890), WIDE)
async def test_many_short_gaps_point_to_slow_launches(viewer):
    assert "busy 10%, idle 18.0 µs: 100% in gaps under 1 ms" in await viewer.text()


@on_screen(small_kernels(lambda n: n), WIDE)
async def test_short_gaps_with_work_queued_do_not_blame_the_cpu(viewer):
    assert "100% in a wait on the device, with work queued › add" in await viewer.text()


@on_screen(saved(STALLED))
async def test_zooming_and_panning_by_key_and_mouse(viewer):
    await viewer.press("2", "plus", "right")
    assert view_of(viewer) == (0.35 * SECOND, 0.5 * SECOND)
    await viewer.pilot.mouse_down(Canvas, offset=(60, 4))
    await viewer.pilot.hover(Canvas, offset=(29, 4))
    await viewer.pilot.mouse_up(Canvas, offset=(29, 4))
    assert view_of(viewer) == (0.5 * SECOND, 0.5 * SECOND)
    canvas = viewer.pilot.app.screen.query_one(Canvas)
    for _ in range(40):
        canvas.post_message(events.MouseScrollUp(canvas, 78, 4, 0, 0, 0, False, False, False))
    assert "◀ 1.00 µs ▶" in await viewer.text()
    assert view_of(viewer)[0] == pytest.approx(SECOND * (1 - 0.25 / 62), abs=1000)
    await viewer.press("0")
    assert view_of(viewer) == (0, SECOND)


def crowded():
    spans = [Span("dense", at, 9) for at in range(0, 3000, 10)]
    spans += [Span("sparse", at, 2) for at in range(3000, 5000, 10)]
    missing = [Missing(-2000, 0, "expired"), Missing(5000, 6000, "lost", 0)]
    process = traced_process(spans, None, missing, start_ns=-2000, end_ns=6000)
    return SavedFeed(Profile((replace(process, frameworks={"torch": "2.13.0+cpu"}),)))


@on_screen(crowded)
async def test_crowded_cells_are_shaded_and_missing_intervals_marked(viewer):
    assert re.search(r"ops [▆▇]{25,}.?[▁▂]{15,}.?╱+ lost ╱+", await viewer.text())
    assert "No GPU" not in await viewer.text()
    await viewer.press("2", "0")
    assert re.search("╱ expired ╱.*╱ lost ╱", await viewer.text())
    assert (await viewer.line_with("dense")).split()[:2] == ["dense", "54%"]  # of what was observed
    assert "No GPU lanes: this torch was built for the CPU only." in await viewer.text()


@on_screen(saved(traced_process([Span("aten::add", 0, 900)], [])))
async def test_a_gpu_that_yielded_nothing_is_not_called_idle(viewer):
    await viewer.press("2")
    assert "its use is unknown" in await viewer.text() and "idle" not in await viewer.text()


class Ticking(SimulatedRun):
    """One call in each second, named after it."""

    def totals(self):
        spans = [Span(f"tick{n}", n * SECOND, SECOND) for n in range(self.seconds)]
        return Profile((traced_process(spans),))


@on_screen(Ticking)
async def test_it_scrolls_live_and_looking_back_pauses(viewer):
    async def in_view():
        return re.findall(r"tick(\d+)", await viewer.line_with(" ops ▏"))

    await viewer.press("2")
    viewer.advance(9)
    assert await in_view() == ["8", "9"] and "● live" in await viewer.text()
    await viewer.press("pageup")
    viewer.advance(5)
    assert await in_view() == ["6", "7"] and "PAUSED" in await viewer.text()
    await viewer.press("end")
    assert await in_view() == ["13", "14"] and "PAUSED" not in await viewer.text()
    await viewer.press("0")
    viewer.advance(5)
    assert view_of(viewer) == (0, 20 * SECOND)


TWO_HOSTS = saved(
    builders.gpu_process(id="b", host="node-b", rank=1, wall_offset_ns=100_000),
    builders.gpu_process(id="a", host="node-a", rank=0),
)


@on_screen(TWO_HOSTS, size=(80, 27))
async def test_processes_are_grouped_by_host_and_aligned_by_wall_clock(viewer):
    await viewer.press("2")
    text = await viewer.text()
    assert text.index("node-a: rank 0") < text.index("node-b: rank 1") and "more lanes" in text
    await viewer.press("v")
    assert (await viewer.line_with("▏step")).index("▏") == 17
    await viewer.press(*["down"] * 6)
    assert (await viewer.line_with("▏step")).index("▏") == 48
    await viewer.press("3", "end", "enter", "2")
    assert view_of(viewer) == (100_000, 100_000) and "node-a" not in await viewer.text()


AWKWARD = traced_process(
    [
        Span(name, 1000 * n, 1000, kind)
        for n, name in enumerate(AWKWARD_NAMES)
        for kind in ("op", "range")
    ],
    [OnGpu(name, 1000 * n + 500, 500, 1000 * n) for n, name in enumerate(AWKWARD_NAMES)],
)


@on_screen(saved(AWKWARD), (200, 50))
async def test_awkward_names_stay_text(viewer):
    await viewer.press("2", "down", "n", "n", "n")
    text = await viewer.text()
    assert "\x1b" not in text and {cell_len(line) for line in await viewer.lines()} == {200}
    for shown in ("[/markup] [bold]", "\\x1b[31mescape", "line\\nbreak", "矩阵乘法"):
        assert text.count(shown) >= 3


@pytest.mark.parametrize("size", [(1, 1), (30, 14)])
def test_a_tiny_terminal_does_not_crash(size):
    @on_screen(TWO_HOSTS, size)
    async def use(viewer):
        await viewer.press("2", "g", "enter", "down", "n", "3")
        assert len(await viewer.lines()) == size[1]

    use()


class Replayed(Playback):
    seconds = 0

    def __init__(self):
        spans = [Span("tick", at, 1000) for at in range(0, SECOND, SECOND // 100)]
        super().__init__(Profile((traced_process(spans, end_ns=SECOND),)), lambda: self.seconds)


@on_screen(Replayed)
async def test_a_replay_shows_the_programs_own_rate_at_any_speed(viewer):
    viewer.advance(2)
    assert "▶ replay ×1/10" in await viewer.text() and await viewer.rows() == [("tick", "20")]
    await viewer.press("space")
    viewer.advance(3)
    await viewer.press("space", "greater_than_sign")
    viewer.advance(1)
    assert await viewer.rows() == [("tick", "40")] and "100 ops/s" in await viewer.text()
    viewer.advance(3)
    assert await viewer.rows() == [("tick", "100")] and "■ replayed" in await viewer.text()


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("ampere_sgemm_32x32_tn", "ampere_sgemm_32x32_tn"),
        ("void a::(anonymous namespace)::pool<float, b<1>>(int, float*)", "pool"),
        (
            "void at::native::elementwise_kernel<128, at::native::MulFunctor<float>>(int)",
            "MulFunctor (elementwise_kernel)",
        ),
        ("<unnamed>", "<unnamed>"),
    ],
)
def test_kernel_names_are_cut_to_what_tells_them_apart(name, short):
    assert short_name(Work(name)) == short


@on_screen(saved(replace(builders.gpu_process(), gpu_is_partial=True)))
async def test_a_gpu_whose_work_was_cut_off_is_not_called_idle(viewer):
    await viewer.press("2", "g")
    assert "its idle time is unknown" in await viewer.text() and "▏gemm" in await viewer.text()
    assert "╱ lost ╱" in await viewer.line_with("busy") and "··" not in await viewer.text()
