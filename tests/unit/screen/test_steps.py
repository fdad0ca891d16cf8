import time

import opprof
from opprof.session.feed import SavedFeed
from opprof.session.replay import Playback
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


@on_screen()
async def test_without_steps_the_tab_says_how_to_get_them(viewer):
    await viewer.press("6", "enter")
    await viewer.line_with("opprof.step()")


@on_screen(lambda: Playback(recorded_spike().latest.totals))
async def test_a_replay_does_not_deny_that_there_were_steps(viewer):
    await viewer.press("6")
    await viewer.line_with("A replay has no steps")
