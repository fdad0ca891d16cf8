"""A stuck job on the Processes tab."""

from dataclasses import replace

from opprof import Profile
from opprof.model.stacks import Frame
from opprof.session.feed import SavedFeed
from tests.support.stalls import rank
from tests.support.viewer import on_screen


def stuck():
    def waiting(number, call):
        process = rank(number, 9, call)
        frames = tuple(Frame(f"{call}{depth}", "/job/a.py", 8) for depth in range(3))
        threads = (process.stall.threads[0]._replace(frames=frames),)
        return replace(process, stall=replace(process.stall, threads=threads))

    return SavedFeed(Profile((waiting(0, "gather"), waiting(1, "barrier"))))


@on_screen(stuck)
async def test_24_lines_have_the_stacks_of_both_ranks(viewer):
    await viewer.press("3")
    text = await viewer.text()
    assert text.count(" stuck ") == 2 and "gather0 (a.py:8)" in text and "barrier0 (a.py:8)" in text
