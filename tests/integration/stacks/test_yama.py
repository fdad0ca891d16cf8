"""Few test machines have Yama, so its setting is made up, and the calls are only written down."""

import os
import time

from opprof.cli.commands.doctor.probes import Probe
from opprof.instrument.options import STACKS, Options
from opprof.sampler.stacks import py_spy, sampler
from opprof.session.launched import LaunchedSession
from tests.support.helpers import python, wait_for

UNDER_YAMA = """
import os, sys, time, opprof
tracer, calls = sys.__spec__._opprof_agent.module("features.allow_ptrace"), []
tracer._is_needed = lambda: True
tracer._set_tracer = lambda pid: not calls.append(pid)
def work_until(count):
    until = time.monotonic() + 60
    while len(calls) < count and time.monotonic() < until:
        with opprof.op("work"):
            time.sleep(0.01)
with opprof.op("work"):
    pass
print(calls, flush=True)
input()
work_until(1)
if not os.fork():
    os.write(1, b"%a\\n" % calls[1:])
    os._exit(0)
os.wait()
work_until(2)
print(calls, flush=True)
"""


def test_opprof_is_let_in_from_the_key_until_it_leaves(monkeypatch):
    spied_on, start = [], py_spy._start
    monkeypatch.setattr(py_spy, "_start", lambda *args: spied_on.append(args[1]) or start(*args))
    monkeypatch.setattr(sampler, "needs_ptrace_permission", lambda: True)
    session = LaunchedSession(Probe, python(UNDER_YAMA), Options())
    session.start()
    with session.child as program:
        try:
            assert program.stdout.readline() == "[]\n"
            session.switch_on(STACKS)
            wait_for(
                lambda: any("next op" in each for each in session.next_reading().profile().warnings)
            )
            time.sleep(0.1)
            assert not spied_on
            print(file=program.stdin, flush=True)
            assert program.stdout.readline() == f"[{os.getpid()}]\n"  # the forked child's own
            wait_for(lambda: program.pid in spied_on)
        finally:
            session.close()
        assert program.stdout.readline() == f"[{os.getpid()}, 0]\n"


def test_the_flag_lets_it_in_and_switches_on_sites_before_the_first_op(record):
    code = "import sys, opprof\nwith opprof.op('a'): "
    code += "print(sys.__spec__._opprof_agent.module('agent')._added_options)"
    profile, stdout, _ = record(python(code), "--stacks")
    assert int(stdout) & STACKS
    assert [row.group for row in profile.rows("site")] == ["<string>:2"]
