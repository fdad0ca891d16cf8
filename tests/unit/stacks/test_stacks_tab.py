from dataclasses import replace

import numpy as np

from opprof.analysis.profile import Profile
from opprof.instrument.options import STACKS
from opprof.model.counters import CounterSeries
from opprof.model.stacks import BETWEEN, MIXED, Frame
from opprof.session.feed import SavedFeed
from tests.support import builders
from tests.support.made_up_stacks import LINEAR, MAIN, SECOND, TORCH, own, stacks
from tests.support.viewer import SimulatedRun, on_screen

STEP = own("step", 10)


def sampled(hot_s=4):
    return stacks(
        [((MAIN, STEP, TORCH), MIXED, 6), ((MAIN, own("hot", 3)), MIXED, hot_s)],
        [(STEP, LINEAR, "compute", 3)],
        idle=[((own("watch", 50),), BETWEEN, 20)],
    )


def saved(*of_processes, **fields):
    ops = {"mark": builders.totals([100])}
    processes = (
        builders.process(ops, stacks=each, id=str(n), pid=41 + n, end_ns=10 * SECOND, **fields)
        for n, each in enumerate(of_processes)
    )
    return lambda: SavedFeed(Profile(tuple(processes)))


class Sampling(SimulatedRun):
    """Once it is switched on, each second goes to `hot`."""

    asked = ()

    def switch_on(self, requested):
        self.asked += (requested,)
        return True

    def totals(self):
        [process] = super().totals().processes
        has_samples = self.asked and self.seconds > 1  # the screen also reads on its own timer
        return Profile((replace(process, stacks=sampled(self.seconds) if has_samples else None),))


@on_screen(saved(sampled()))
async def test_moving_zooming_and_searching(viewer):
    await viewer.press("5", "down", "down", "down")
    assert "≈60%  ≈6.00 s  sampled at 100 Hz" in await viewer.line_with("◆ step")
    assert "between ops ≈50%" in await viewer.line_with("in ops ≈50%")
    assert "╱╱╱" in await viewer.line_with("▏aten::linear")
    await viewer.press("right", "enter")
    assert "≈40%" in await viewer.line_with("◆ hot") and "step" not in await viewer.text()
    await viewer.press("slash", *"comp", "enter")
    assert await viewer.line_with("◆ compute") and await viewer.line_with("comp: ≈30%")
    await viewer.press("escape")
    await viewer.click_on("▏step", times=2)
    assert await viewer.line_with("◆ step") and "hot" not in await viewer.text()
    await viewer.press("backspace", "l")
    assert await viewer.line_with("hot (infer.py:3)")
    assert "watch" not in await viewer.text() and "Linear.forward" not in await viewer.text()
    await viewer.press("i", "f")
    assert await viewer.line_with("library frames")
    await viewer.press("f")
    assert await viewer.line_with("watch") and await viewer.line_with("op or not ??")
    assert "fewer frames (f)" in await viewer.line_with("not known")


@on_screen(Sampling)
async def test_a_key_starts_it_and_it_follows_pause_reset_and_window(viewer):
    await viewer.press("5")
    assert await viewer.line_with("Press s to start")
    await viewer.press("s", "s")
    assert viewer.feed.asked == (STACKS,) and await viewer.line_with("Waiting for samples")
    viewer.advance(1)
    await viewer.press("p")
    viewer.advance(18)
    assert "≈8.00 s" in await viewer.line_with("◆ all")
    await viewer.press("p", "w")
    assert "≈10.0 s" in await viewer.line_with("◆ all") and "step" not in await viewer.text()
    await viewer.press("r")
    viewer.advance(3)
    assert "≈3.00 s" in await viewer.line_with("◆ all")


@on_screen(saved(None))
async def test_a_file_without_them_names_the_option(viewer):
    await viewer.press("5")
    assert await viewer.line_with("Record with --stacks") and "start" not in await viewer.text()


@on_screen(saved(sampled(), sampled(14)))
async def test_processes_have_boxes_until_one_is_chosen(viewer):
    await viewer.press("5")
    assert "pid 41" in await viewer.line_with("▏pid 42")
    await viewer.press("3", "down", "enter", "5")
    assert "≈10.0 s" in await viewer.line_with("◆ all")


AWKWARD = [Frame(name, name, 1) for name in builders.AWKWARD_NAMES]


@on_screen(saved(stacks([((*AWKWARD, *[MAIN] * 3000), BETWEEN, 1)])))
async def test_awkward_names_stay_text_and_a_deep_stack_scrolls(viewer):
    await viewer.press("5")
    for shown in ("line\\nbreak", "\\x1b[31mescape", "[/markup] [bold]", "矩阵乘法", "more levels"):
        assert await viewer.line_with(shown)
    await viewer.press("slash", *"betw", "enter")
    assert await viewer.line_with("◆between ops ╱╱")


LEVEL = CounterSeries("Tensor memory", np.array([5]), np.array([64e6]), "bytes")


@on_screen(saved(sampled(), counters=(LEVEL,)), size=(120, 24))
async def test_the_timeline_has_a_lane_of_samples_and_one_of_the_hosts_memory(viewer):
    await viewer.press("2", "0")
    assert "Linear.forward" in await viewer.line_with("≈Python")
    assert "64.0 MB" in await viewer.line_with("Tensor memory")
    await viewer.click_on("hot (")
    assert "sampled on thread 41" in await viewer.line_with("◆ hot (infer.py:3)")
    assert await viewer.line_with("From main (infer.py:30)")
