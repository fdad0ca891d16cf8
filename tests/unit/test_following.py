"""`top --follow`, with real files and a clock that the tests move."""

import asyncio
import os
import shutil
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import opprof
from opprof.errors import OpprofError
from opprof.formats.snapshot.excerpts import Excerpt
from opprof.session.follow import feed
from opprof.tui.app import OpprofApp
from opprof.tui.view import View
from tests.support import stalls
from tests.support.builders import totals
from tests.support.helpers import ROOT, calls
from tests.support.nodes import Cluster, S, rank_at
from tests.support.viewer import Viewer

FIXTURES = sorted((ROOT / "tests" / "fixtures").glob("*.opprof"))


@pytest.fixture
def cluster(tmp_path):
    return Cluster(tmp_path)


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(feed, "_MAX_DETAILED_ROWS", 0)


def excerpt_of(path, *, is_detailed):
    with open(path, "rb") as file:
        return Excerpt.read(file.fileno(), os.path.getsize(path), path, is_detailed=is_detailed)


def refresh(view):
    view.feed.look()
    view.history.add(0, view.feed.job)
    view.recompute()


def run_until(view, end_s, paces_s, **clocks_s):
    """Each node saves at its own pace, and the screen reads every second."""
    cluster = view.feed
    while cluster.now_s < end_s:
        cluster.now_s += 1
        for number, pace_s in paces_s.items():
            if cluster.now_s % pace_s == 0:
                clock_s = clocks_s.get(f"n{number}", 0)
                cluster.save(f"n{number}", rank_at(number, cluster.now_s, clock_s=clock_s))
        refresh(view)


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: path.name)
def test_an_excerpt_has_the_figures_of_the_whole_file(path):
    whole = opprof.load(path)
    detailed, light = (excerpt_of(path, is_detailed=each).decode() for each in (True, False))
    for process, part in zip(whole.processes, detailed.processes, strict=True):
        assert replace(part, slices=process.slices) == process
    twice = replace(light, processes=light.processes * 2)
    expected = replace(whole, processes=whole.processes * 2)
    assert [(each.totals, each.gpu_ns) for each in twice.rows()] == [
        (each.totals, each.gpu_ns) for each in expected.rows()
    ]
    assert light.ranges == whole.ranges and not any(each.event_count for each in light.processes)


def test_encoded_totals_are_subtracted_like_decoded_ones(tmp_path):
    def read(name, durations):
        rows = {"mm": totals(durations, compute=0.5)}
        processes = [replace(rank_at(each, len(durations)), ops=rank_ops(rows)) for each in (0, 1)]
        opprof.Profile(tuple(processes)).save(tmp_path / name)
        return opprof.load(tmp_path / name), excerpt_of(tmp_path / name, is_detailed=False).decode()

    def rank_ops(rows):
        return dict(zip(rank_at(0, 1).ops, rows.values(), strict=True))

    earlier, later = read("a", [9, 10**6]), read("b", [9, 10**6, 500, 700, 30_000])
    decoded, encoded = (now.since(then) for now, then in zip(later, earlier, strict=True))
    assert encoded.ops["mm"].totals == decoded.ops["mm"].totals
    assert encoded.ops["mm"].calls == 6
    assert [each.calls for each in encoded.rows("line")] == [6]


@given(st.data())
def test_a_damaged_file_is_refused_or_can_be_shown(tmp_path, data):
    content = bytearray(FIXTURES[0].read_bytes())
    for _ in range(data.draw(st.integers(0, 3))):
        content[data.draw(st.integers(8, len(content) - 1))] = data.draw(st.integers(0, 255))
    size = data.draw(st.just(len(content)) | st.integers(0, len(content)))
    (tmp_path / "a.opprof").write_bytes(content[:size])
    try:
        profile = excerpt_of(tmp_path / "a.opprof", is_detailed=False).decode()
    except OpprofError:
        return
    assert size == len(content) and all(each.calls for each in profile.rows())


def test_a_dead_node_is_told_from_a_finished_one_and_a_slow_one(cluster):
    view = View(cluster)
    run_until(view, 15, {0: 3, 1: 3, 2: 3, 3: 15})
    cluster.save("n2", rank_at(2, 15, complete=True), exit_code=0)
    run_until(view, 45, {0: 3, 3: 15})
    assert cluster.states() == {"n0": "live", "n1": "live", "n2": "finished", "n3": "live"}
    run_until(view, 47, {0: 3, 3: 15})
    assert cluster.states() == {"n0": "live", "n1": "silent", "n2": "finished", "n3": "live"}
    assert calls(cluster.job) == {"mm": 100 * (45 + 15 + 15 + 45)}
    assert "n1.opprof" in cluster.job.warnings[0]
    assert [each for each in cluster.job.warnings if "partial" in each and "on node1 " in each]
    run_until(view, 48, {1: 3})
    assert cluster.states()["n1"] == "live"


def test_a_file_that_is_copied_once_a_minute_is_given_that_time(cluster):
    view = View(cluster)
    run_until(view, 175, {0: 60})
    assert cluster.states() == {"n0": "live"}


def test_neither_a_date_in_the_future_nor_a_new_copy_revives_a_dead_node(cluster):
    cluster.server_lead_s = 3600
    path = cluster.save("n0", rank_at(0, 5))
    cluster.look()
    cluster.now_s = 40
    path.write_bytes(path.read_bytes())
    assert cluster.states() == {"n0": "silent"}
    cluster.save("n0", rank_at(0, 5))  # as its recorder does after its last process has ended
    assert cluster.states() == {"n0": "live"}


@pytest.mark.parametrize("lead_s", [-7200, 7200])
def test_ages_do_not_depend_on_anyones_clock(cluster, lead_s):
    cluster.server_lead_s = lead_s
    cluster.save("n0", rank_at(0, 900, clock_s=-86400))
    cluster.save("n1", rank_at(1, 300, clock_s=86400), age_s=600)
    assert cluster.states()["n0"] != "silent"
    cluster.now_s = 3
    cluster.save("n0", rank_at(0, 903, clock_s=-86400))
    assert cluster.states() == {"n0": "live", "n1": "silent"}
    assert [3 - each.saved_s for each in cluster.job.nodes] == pytest.approx([0, 603])
    assert cluster.job.duration_ns == pytest.approx(903 * S)


def test_rates_and_windows_hold_between_saves(cluster, as_if_large):
    view = View(cluster)
    run_until(view, 30, {0: 3, 1: 15}, n1=3600)
    view.history.next_window()
    for end_s in range(31, 61):
        run_until(view, end_s, {0: 3, 1: 15}, n1=3600)
        assert view.rates.unit == "steps" and view.rates.per_second[-1] == pytest.approx(10)
        assert view.history.rates_of(None)[-1] == pytest.approx(200)
        assert view.history.rates_of(("rank1", 1))[-1] == pytest.approx(100)
        assert not view.history.has_ended(("rank1", 1))
        assert view.history.describe() == "last 12 to 15 s"
        assert calls(view.shown) == {"mm": 100 * (12 + 15)}
    run_until(view, 120, {0: 3})
    assert calls(view.shown) == {"mm": 100 * 12} and view.history.describe() == "last 12 s"
    assert view.history.rates_of(None)[-1] == pytest.approx(100)
    view.history.next_window()
    view.recompute()
    span_s = int(view.history.describe().split()[1])
    assert 60 <= span_s <= 90 and calls(view.shown) == {"mm": 100 * span_s}
    assert len(cluster.job.nodes[0].content.saves) <= 12


def test_a_node_that_died_early_does_not_return_to_the_window_when_the_job_ends(cluster):
    view = View(cluster)
    run_until(view, 30, {0: 3, 1: 3})
    view.history.next_window()
    run_until(view, 90, {0: 3})
    run_until(view, 150, {})
    assert [each.state for each in cluster.job.nodes] == ["silent", "silent"]
    assert calls(view.shown) == {"mm": 100 * 12}


def test_a_window_never_holds_what_came_before_following_began(cluster):
    cluster.now_s = 100
    cluster.save("n0", rank_at(0, 100))
    view = View(cluster)
    view.history.add(0, cluster.job)
    view.history.next_window()
    refresh(view)
    assert (calls(view.shown), view.history.describe()) == ({}, "last 0 s")
    assert not view.rates.per_second


def test_an_export_has_the_whole_files(cluster):
    whole = opprof.load(shutil.copy(FIXTURES[-1], cluster.folder))
    cluster.look()
    cluster.latest.profile().save(cluster.folder / "job.opprof")
    assert opprof.load(cluster.folder / "job.opprof") == whole


def test_a_reset_and_a_pause(cluster):
    view = View(cluster)
    run_until(view, 6, {0: 3})
    view.history.reset()
    run_until(view, 12, {0: 3})
    view.history.toggle_pause()
    run_until(view, 18, {0: 3})
    assert (calls(view.shown), view.history.describe()) == ({"mm": 600}, "since reset 00:06")


def test_a_process_has_ended_once_its_file_goes_on_without_it(cluster):
    view = View(cluster)
    cluster.save("n0", rank_at(0, 9), rank_at(1, 5))
    refresh(view)
    assert [view.history.has_ended((each, 1)) for each in ("rank0", "rank1")] == [False, True]


def test_a_rank_with_an_older_file_is_not_taken_to_have_ended(cluster):
    def save_waiter():
        cluster.save("n0", replace(stalls.rank(0, 20, "all_reduce"), complete=False))

    at_work = replace(stalls.rank(1, 0, made=6), stall=None, end_ns=stalls.NOW - 12 * S)
    save_waiter()
    cluster.save("n1", replace(at_work, complete=False), age_s=12)
    cluster.look()
    assert cluster.job.hang is None
    cluster.now_s = 30
    save_waiter()
    cluster.look()
    assert "Rank 1 made 6, and has ended or is no longer recorded" in cluster.job.verdict.text


def test_an_earlier_run_is_left_out(cluster):
    for number in (0, 1):
        cluster.save(f"n{number}", rank_at(number, 50, complete=True), age_s=100, exit_code=1)
    cluster.save("n2", rank_at(2, 20), age_s=130)
    assert set(cluster.states().values()) == {"finished", "unsure"}
    cluster.now_s = 5
    cluster.save("n0", rank_at(0, 2, clock_s=153, id="new"))
    assert cluster.states() == {"n0": "live", "n1": "earlier run", "n2": "earlier run"}
    assert calls(cluster.job) == {"mm": 200} and cluster.job.exit_code is None


def test_damaged_vanished_and_foreign_files(cluster, as_if_large):
    cluster.look()
    assert "Waiting for a snapshot" in cluster.job.warnings[0]
    paths = [cluster.save(f"n{number}", rank_at(number, 5)) for number in range(3)]
    done = cluster.save("n3", rank_at(3, 5, complete=True))
    (cluster.folder / "slurm-1.out").write_text("epoch 1")
    (cluster.folder / ".opprof-1.tmp").write_bytes(paths[0].read_bytes())
    (cluster.folder / "half.opprof").write_bytes(paths[0].read_bytes()[:-9])
    os.mkfifo(cluster.folder / "pipe.opprof")
    cluster.look()
    paths[1].write_bytes(paths[1].read_bytes()[:-9])
    paths[2].unlink()
    done.unlink()
    assert cluster.states() == {"half": "unreadable", "n0": "live", "n1": "live", "n2": "gone"}
    assert calls(cluster.job) == {"mm": 1500}
    assert "n1.opprof is truncated" in cluster.job.warnings[1]
    paths[1].unlink()
    cluster.save("n1", rank_at(1, 6))
    cluster.look()
    assert calls(cluster.job) == {"mm": 1600} and "n1.opprof" not in str(cluster.job.warnings)


def test_nothing_is_counted_twice_or_mixed(cluster):
    cluster.look()
    cluster.save("all", rank_at(0, 4), rank_at(1, 4))
    cluster.save("nested", rank_at(2, 5), nested=True)
    cluster.look()
    cluster.now_s = 1
    for number in (0, 1):
        cluster.save(f"n{number}", rank_at(number, 5))
    assert cluster.states() == {"all": "copy", "n0": "live", "n1": "live", "nested": "mismatch"}
    assert calls(cluster.job) == {"mm": 1000}
    cluster.save("other", rank_at(0, 5, id="another job's"))
    cluster.look()
    assert "two jobs are added up" in str(cluster.job.warnings)


def test_only_what_has_changed_is_read(cluster, monkeypatch):
    view = View(cluster)
    run_until(view, 3, {0: 3, 1: 3})
    paths, read, job = [], Excerpt.read, cluster.job

    def spy(descriptor, size, path, **options):
        paths.append(os.path.basename(path))
        return read(descriptor, size, path, **options)

    monkeypatch.setattr(Excerpt, "read", spy)
    run_until(view, 5, {0: 3})
    assert cluster.job is job
    run_until(view, 6, {0: 3})
    assert paths == ["n0.opprof"]


def test_a_large_job_has_the_lines_of_the_chosen_process(tmp_path, as_if_large):
    whole = opprof.load(shutil.copy(FIXTURES[-1], tmp_path))
    view = View(Cluster(tmp_path))
    refresh(view)
    assert calls(view.shown) == calls(whole) and not view.shown.sites
    view.only = whole.processes[0].id
    view.recompute()
    refresh(view)
    assert view.shown.rows("line") == view.narrowed(whole).rows("line") and view.shown.sites
    assert view.narrowed(view.feed.latest.profile()).processes[0].event_count


def test_the_screen_shows_a_dead_node_among_many(tmp_path):
    async def watch(cluster):
        async with OpprofApp(cluster).run_test(size=(80, 24)) as pilot:
            viewer = Viewer(pilot, cluster)
            for cluster.now_s in (1, 2, 40):
                for number in range(12):
                    name = "[bold]\x1b" if number == 7 else f"n{number}"
                    if number != 7 or cluster.now_s < 40:
                        cluster.save(name, rank_at(number, cluster.now_s))
                cluster.look()
                pilot.app.screen.read_feed()
            assert "11 live, 1 silent" in (await viewer.lines())[0]
            await viewer.press("3")
            assert (await viewer.line_with("[bold]\\x1b.opprof")).split()[1:4] == [
                "silent",
                "38",
                "s",
            ]
            cluster.now_s += 5
            pilot.app.screen.read_feed()
            assert "running 5 s" in " ".join((await viewer.line_with(" 100 ")).split())

    asyncio.run(watch(Cluster(tmp_path)))
