"""Few test machines have Yama, so its setting is made up, and the calls are only written down."""

import os

from opprof.cli.commands.doctor.probes import Probe
from opprof.instrument.options import Options
from opprof.session.launched import LaunchedSession
from tests.support.helpers import python

# The agent starts before the program can make up the setting, so a forked child is looked at.
UNDER_YAMA = """
import os, sys, time, opprof
tracer, calls = sys.__spec__._opprof_agent.module("features.allow_ptrace"), []
tracer._is_needed = lambda: True
tracer._set_tracer = lambda pid: not calls.append(pid)
if os.fork():
    os.wait()
else:
    print(calls, flush=True)
    until = time.monotonic() + 60
    while len(calls) < 2 and time.monotonic() < until:
        with opprof.op("work"):
            time.sleep(0.01)
    print(calls, flush=True)
"""


def test_with_no_flag_opprof_is_let_in_before_the_first_op_and_until_it_leaves():
    session = LaunchedSession(Probe, python(UNDER_YAMA), Options())
    session.start()
    with session.child as program:
        try:
            assert program.stdout.readline() == f"[{os.getpid()}]\n"
        finally:
            session.close()
        assert program.stdout.readline() == f"[{os.getpid()}, 0]\n"


def test_the_flag_switches_on_sites_before_the_first_op(record):
    profile, _, _ = record(python("import opprof\nwith opprof.op('a'): pass"), "--stacks")
    assert [row.group for row in profile.rows("site")] == ["<string>:2"]
