from opprof.analysis.profile import Profile
from opprof.model.keys import RangeKey
from opprof.session.feed import SavedFeed
from tests.support import builders
from tests.support.builders import AWKWARD_NAMES, totals
from tests.support.viewer import SimulatedRun, on_screen

MS = 1_000_000


class Job(SimulatedRun):
    """Two ranks of ten steps a second, the second one slow, and a worker that lives for two."""

    def totals(self):
        def rank(number, mm_ms):
            steps = 10 * self.seconds
            return builders.process(
                {"mm": totals([mm_ms * MS] * steps), f"only{number}": totals([1000])},
                ranges={RangeKey("gloo:all_reduce", 1): totals([(100 - mm_ms) * MS] * steps)},
                id=str(number),
                pid=100 + number,
                rank=number,
                host=f"node{number}",
                end_ns=self.seconds * 10**9,
            )

        lived_s = min(self.seconds, 2)
        worker = builders.process(
            {"stack": totals([MS] * 50 * lived_s)}, pid=200, rank=0, end_ns=lived_s * 10**9
        )
        return Profile((rank(0, 40), rank(1, 90), worker))


@on_screen(Job, size=(120, 30))
async def test_each_process_has_its_figures_and_the_laggard_its_evidence(viewer):
    viewer.advance(3)
    assert "Rank 1 lags" in await viewer.text()
    await viewer.press("3")
    first, slow, worker = [await viewer.line_with(f" {pid} ") for pid in (100, 101, 200)]
    assert first.split()[:5] == ["100", "node0", "0", "running", "10"] and "1.60 s" in first
    assert "1 ! lags" in slow and "3.60 s" in slow
    assert worker.split()[2:6] == ["└", "worker", "ended", "50"]
    words = " ".join((await viewer.text()).split())
    assert "spends 400 ms in collectives, where the other rank waits 2.40 s" in words
    assert "mm takes it 90.0 ms a call, against 40.0 ms" in words


@on_screen(Job)
async def test_choosing_a_process_narrows_the_ops_until_it_is_undone(viewer):
    viewer.advance(1)
    await viewer.press("3", "end", "enter", "1")
    assert await viewer.rows() == [("mm", "20"), ("only1", "1")]
    assert "only rank 1" in await viewer.text() and "10 ops/s" in await viewer.text()
    await viewer.press("escape")
    assert len(await viewer.rows()) == 4 and "only rank" not in await viewer.text()
    await viewer.press("3")
    await viewer.click_on("worker")
    await viewer.press("1")
    assert await viewer.rows() == [("stack", "100")] and "only pid 200" in await viewer.text()
    await viewer.click_on("all processes")
    assert len(await viewer.rows()) == 4


def awkward_processes():
    return SavedFeed(
        Profile(
            tuple(
                builders.process({"a": totals([9])}, id=name, host=name, command=("sh", name))
                for name in AWKWARD_NAMES
            )
        )
    )


@on_screen(awkward_processes, size=(200, 30))
async def test_hosts_and_commands_stay_text(viewer):
    await viewer.press("3", *["down"] * 2)
    text = await viewer.text()
    assert "\x1b" not in text and "lag" not in text
    for shown in ("[/markup] [bold]", "\\x1b[31mescape", "line\\nbreak", "矩阵乘法"):
        assert text.count(shown) >= 2


def in_steps():
    """As a schedule records two ranks. No step has enough collectives to accuse one."""
    return SavedFeed(
        Profile(
            tuple(
                builders.process(
                    {"mm": totals([mm_ms * MS] * 5)},
                    ranges={RangeKey("gloo:all_reduce", 0): totals([(100 - mm_ms) * MS] * 5)},
                    id=str(rank),
                    pid=100 + rank,
                    rank=rank,
                    epoch=step,
                    start_ns=1000 * step * MS,
                    end_ns=(1000 * step + 500) * MS,
                )
                for rank, mm_ms in enumerate((40, 90))
                for step in range(3)
            )
        )
    )


@on_screen(in_steps, size=(120, 30))
async def test_a_rank_that_was_traced_in_steps_has_one_row(viewer):
    await viewer.press("3")
    assert "worker" not in await viewer.text() and "6 processes" not in await viewer.text()
    assert "1 ! lags – 10 15 1.35 s 90.0%" in " ".join((await viewer.line_with(" 101 ")).split())
    await viewer.press("end", "enter", "1")
    assert await viewer.rows() == [("mm", "15")]
