"""Slow work holds up neither polling nor the screen. Each test blocks that work until it ends."""

import asyncio
import threading

import pytest

from opprof.cli.commands.doctor.probes import Probe
from opprof.instrument.options import Options
from opprof.sampler.job import JobSampler
from opprof.sampler.segment.events import RecentEvents
from opprof.sampler.stacks.py_spy_runs import PySpyRunner
from opprof.session.launched import LaunchedSession
from opprof.session.sinks.snapshot_file import SnapshotFile
from opprof.tui.app import OpprofApp
from tests.support.helpers import calls, python, wait_for
from tests.support.viewer import Viewer

TICKING = """
import opprof, select, sys
while not select.select([sys.stdin], [], [], 0.001)[0]:
    with opprof.op("tick"): pass
"""
FORKS_A_SHORT_CHILD = """
import opprof, os, time
if not os.fork():
    with opprof.op("child"): pass
    time.sleep(0.5)
    os._exit(0)
"""


@pytest.fixture
def gate():
    return threading.Event()


@pytest.fixture
def block(monkeypatch, gate):
    """Makes a method wait for the gate. Returns an event that is set when a call waits there."""

    def block(owner, name):
        method, entered = getattr(owner, name), threading.Event()

        def blocked(*arguments):
            entered.set()
            gate.wait()
            return method(*arguments)

        monkeypatch.setattr(owner, name, blocked)
        return entered

    return block


@pytest.fixture
def start(gate):
    sessions = []

    def start(code, *sinks, **options):
        sessions.append(LaunchedSession(Probe, python(code), Options(**options), sinks=sinks))
        sessions[-1].start()
        return sessions[-1]

    yield start
    gate.set()
    for session in sessions:
        session.child.communicate()
        session.close()


def assert_polling_goes_on(session):
    before = wait_for(lambda: calls(session.next_reading().totals).get("tick"))
    wait_for(lambda: calls(session.next_reading().totals)["tick"] > before)


@pytest.mark.parametrize("slow", [(RecentEvents, "read"), (SnapshotFile, "write")])
def test_polling_goes_on_while_a_sink_is_busy(start, block, snapshot, slow):
    entered = block(*slow)
    sink = SnapshotFile(str(snapshot), job_pid=0)
    sink.period_s = 0.05
    session = start(TICKING, sink)
    assert entered.wait(60)
    assert_polling_goes_on(session)


def test_polling_goes_on_while_an_ended_process_waits_for_py_spy(start, block):
    block(PySpyRunner, "_run")
    session = start(FORKS_A_SHORT_CHILD + TICKING, stacks=True)
    wait_for(lambda: any(each.had_last_poll for each in session._sampler._live.copy()))
    assert_polling_goes_on(session)
    assert calls(session.latest.totals)["child"] == 1


def test_the_screen_takes_keys_while_the_sampler_is_stuck(start, block):
    session = start(TICKING)
    assert_polling_goes_on(session)
    assert block(JobSampler, "glance").wait(60)

    async def use_the_screen():
        async with OpprofApp(session).run_test() as pilot:
            viewer = Viewer(pilot, session)
            await viewer.press("r", "enter", "2", "5", "s", "1", "space")
            return await viewer.text()

    text = asyncio.run(use_the_screen())
    assert "PAUSED" in text and "tick" in text


def test_no_profile_is_built_until_someone_asks(start, monkeypatch):
    session = start(TICKING)
    glances, captures = [], []
    glance, capture = JobSampler.glance, JobSampler.capture
    monkeypatch.setattr(JobSampler, "glance", lambda job: glances.append(glance(job)))
    monkeypatch.setattr(JobSampler, "capture", lambda job: captures.append(1) or capture(job))
    wait_for(lambda: len(glances) > 5)
    assert not captures
    session.next_reading()
    assert len(captures) == 1
