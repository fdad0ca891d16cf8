import time
from dataclasses import replace

import opprof
from opprof.model.steps import KeptStep, Steps
from opprof.session.feed import SavedFeed
from opprof.session.replay import Playback
from tests.support.builders import process, profile, totals
from tests.support.viewer import on_screen


def recorded_spike():
    with opprof.profile() as run:
        for index in range(200):
            with opprof.step():
                with opprof.op("[b]fetch"):
                    time.sleep(0.2 * (index == 41))
                with opprof.op("model"), opprof.phase("compute"):
                    pass
    return SavedFeed(run.result())


@on_screen(recorded_spike, size=(100, 32))
async def test_a_slow_step_is_compared_with_a_typical_one_and_opens_as_a_timeline(viewer):
    verdict = viewer.feed.latest.totals.verdict.text
    assert verdict[:40] in (await viewer.lines())[1]
    await viewer.line_with(" main thread: ")
    await viewer.press("6")
    await viewer.line_with("200 steps")
    assert (await viewer.line_with("in [b]fetch")).split()[0] == "42"
    await viewer.press("down")
    await viewer.line_with("Step 42, against a typical one")
    await viewer.press("enter")
    await viewer.line_with(" typical ")
    await viewer.press("1")
    assert await viewer.rows() == [("[b]fetch", "1"), ("model", "1")]
    await viewer.press("escape")
    await viewer.line_with("Step 42, against a typical one")


def training():
    def kept(number, input_ms):
        parts_ns = {"input": input_ms * 10**6, "forward": 10**7, "backward": 2 * 10**7}
        return KeptStep(number, 0, number * 10**8, (input_ms + 40) * 10**6, parts_ns=parts_ns)

    durations_ns = [5 * 10**7] * 3 + [25 * 10**7]
    parts_ns = {"input": 24 * 10**7, "forward": 4 * 10**7, "backward": 8 * 10**7}
    steps = Steps(
        "training", totals(durations_ns), 0, 10**9, {}, (kept(4, 210),), kept(2, 10), parts_ns
    )
    return SavedFeed(profile({"model": totals([10**7] * 4)}, steps=steps))


@on_screen(training, size=(80, 24))
async def test_the_parts_of_a_step_are_shown_and_explain_a_slow_one(viewer):
    await viewer.press("6")
    await viewer.line_with("+200 ms in input")
    assert (await viewer.line_with(" 20.0% ")).split()[:3] == ["backward", "20.0", "ms"]
    await viewer.press("down")
    assert (await viewer.line_with("This step  ")).split()[2:4] == ["210", "ms"]


def two_ranks():
    parts_ns = dict.fromkeys(("input", "forward", "backward"), 10**8)
    steps = Steps("backward", totals([3 * 10**7] * 10), 0, 10**9, parts_ns=parts_ns)
    steps = replace(steps, typical=KeptStep(1, 0, 0, 3 * 10**7))
    ops = {"model": totals([10**7] * 10)}
    job = (process(ops, id=f"{rank}", pid=rank + 1, rank=rank, steps=steps) for rank in (0, 1))
    return SavedFeed(opprof.Profile(tuple(job)))


@on_screen(two_ranks, size=(80, 24))
async def test_the_rate_of_one_rank_and_p99_fit_80_columns(viewer):
    await viewer.press("6")
    assert "p99 30.0 ms" in await viewer.line_with("20 steps on 2 ranks, 10 a second on each")


@on_screen()
async def test_without_steps_the_tab_says_how_to_get_them(viewer):
    await viewer.press("6", "enter")
    await viewer.line_with("opprof.step()")


@on_screen(lambda: Playback(recorded_spike().latest.totals))
async def test_a_replay_does_not_deny_that_there_were_steps(viewer):
    await viewer.press("6")
    await viewer.line_with("A replay has no steps")
