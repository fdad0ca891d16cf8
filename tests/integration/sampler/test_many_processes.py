"""A job may start any number of processes. The limits are lowered here, to be cheap to reach."""

from dataclasses import replace

import numpy as np
import pytest

import opprof
from opprof.instrument.options import Options
from opprof.model.timeline import EVENT, MAX_EVENTS, Timeline
from opprof.sampler import ended_processes, listener
from opprof.sampler.job import JobSampler
from opprof.target.launch.command import agent_environment
from tests.support.helpers import OPPROF, calls, python, run

CHILDREN = """
import opprof, os, time
for n in range(8):
    if not os.fork():
        with opprof.op(f"child {n}"): time.sleep(0.05 * (n == 2))
        os._exit(0)
    os.wait()
"""


def read_afterwards(code):
    """As by a viewer that was stopped for the whole run."""
    box = listener.Listener()
    assert not run(python(code), env=agent_environment(box.contact(), Options())).stderr
    sampler = JobSampler(box, 0, (), Options())
    sampler.finish()
    return sampler.capture().with_events()


def test_past_the_limit_the_busiest_stay_and_the_rest_are_counted(monkeypatch):
    monkeypatch.setattr(ended_processes, "MAX_PROCESSES", 3)
    profile = read_afterwards(CHILDREN)
    assert len(profile.processes) == 3 and "child 2" in calls(profile)
    assert "Left out: 5, with 5 calls" in profile.warnings[0]


def test_a_full_backlog_holds_nobody_up_and_is_reported(monkeypatch):
    assert not read_afterwards(CHILDREN).warnings
    monkeypatch.setattr(listener, "_BACKLOG", 4)
    profile = read_afterwards(CHILDREN)
    assert len(profile.processes) < 8 and "may be missing" in profile.warnings[0]


@pytest.mark.parametrize(("flag", "all_fit"), [("-Sn", True), ("-n", False)])
def test_more_running_processes_than_descriptors(snapshot, flag, all_fit):
    code = """
import opprof, os, resource, time
hold, release = os.pipe()
for _ in range(30):
    if not os.fork():
        with opprof.op("child"): os.close(release)
        os.read(hold, 1), os._exit(0)
time.sleep(0.5)
os.close(release)
for _ in range(30): os.wait()
print(resource.getrlimit(resource.RLIMIT_NOFILE)[0])
"""
    record = [*OPPROF, "record", "-o", snapshot, "--", *python(code)]
    result = run(["sh", "-c", f'ulimit {flag} 64; exec "$@"', "sh", *record])
    assert (result.returncode, result.stdout) == (0, "64\n") and "Traceback" not in result.stderr
    counted = calls(opprof.load(snapshot))["child"]
    assert (counted == 30) == ("ulimit -n" not in result.stderr) and (counted == 30 or not all_fit)


def test_the_events_of_ended_processes_stay_bounded():
    with opprof.profile() as block, opprof.op("work"):
        pass
    [process] = block.result().processes
    kept = ended_processes.EndedProcesses(0)
    for number in range(20):
        events = np.zeros(MAX_EVENTS // 4, EVENT)
        events["start_ns"] = number + 1
        kept.add(replace(process, timeline=Timeline(process.timeline.labels, events)))
    counts = [each.event_count for each in kept]
    assert len(counts) == 20 and counts[-1] and MAX_EVENTS <= sum(counts) < 2 * MAX_EVENTS
