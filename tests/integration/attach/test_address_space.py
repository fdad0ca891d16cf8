"""Under `ulimit -v`, any mapping of opprof's could be what makes a program fail later."""

import os

import psutil
import pytest

from tests.support.helpers import assert_one_message, calls, cli
from tests.support.running import footprint

LIMIT = 4 << 30
LIMITED = ["prlimit", f"--as={LIMIT}"]
IS_ON = "sys.__spec__._opprof_agent.module('agent').is_on()"


@pytest.mark.parametrize(("resource", "flag"), [("as", "-v"), ("data", "-d")])
def test_a_process_with_a_limit_is_refused_untouched(start, resource, flag):
    program = start(prefix=["prlimit", f"--{resource}={LIMIT}"])
    before = footprint(program.pid)
    result = cli("record", "--pid", program.pid, "-o", os.devnull)
    assert_one_message(result, f"`ulimit {flag} {LIMIT >> 10}`", "OPPROF_IGNORE_ULIMIT=1")
    assert footprint(program.pid) == before
    program.assert_ends_well()


def test_the_limit_may_be_ignored(start, attach):
    program = start(prefix=LIMITED)
    viewer = attach(program.pid, env=os.environ | {"OPPROF_IGNORE_ULIMIT": "1"})
    program.mark(3)
    assert calls(viewer.detach()) == {"work": 3}


def test_a_limit_that_came_later_does_not_keep_the_hooks_in(start, attach):
    program = start()
    viewer = attach(program.pid)
    assert program.do(IS_ON)
    psutil.Process(program.pid).rlimit(psutil.RLIMIT_AS, (LIMIT, LIMIT))
    viewer.detach()
    assert not program.do(IS_ON)


def test_a_process_that_closes_the_descriptor_leaves_a_partial_recording(start, attach):
    program = start()
    viewer = attach(program.pid)
    program.mark(3)
    program.do("import os, time", "os.closerange(3, 1024)", "time.sleep(0.15)", "0")
    program.mark(3)  # the agent checks its viewers with an op, at most every 0.1 s
    profile = viewer.detach()
    assert profile.complete is False and "closed opprof's descriptor" in profile.warnings[0]
