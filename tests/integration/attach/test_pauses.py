"""Pauses are timed after an attach too, and a detach takes their hooks out."""

import pytest

from tests.support.helpers import find_python, wait_for
from tests.support.running import hooked_slots

HOOKS = "len(gc.callbacks), type(sys.modules['_frozen_importlib']._find_and_load_unlocked).__name__"
# The other Pythons have no opprof installed, but the agent brings its marks along.
MARK = ("with sys.__spec__._opprof_agent.module('_native').op('work'): pass", "0")
INTERPRETER = r"python[\d.]*(\.so[\d.]*)?$"


@pytest.mark.parametrize("version", ["3.10", "3.14", "3.15"])
def test_pauses_are_timed_while_attached_and_nothing_is_left(start, attach, version):
    program = start("busy", interpreter=find_python(version))
    before = program.do("import gc", HOOKS)
    viewer = attach(program.pid)
    assert hooked_slots(program.pid, INTERPRETER) >= 3
    program.do(*MARK)
    program.do("gc.collect()", "import wave", "time.sleep(0.01)", "0")
    program.do(*MARK)
    [time] = viewer.detach().processes[0].thread_times.values()
    names = {cause.name for cause in time.pauses_ns}
    assert names >= {"gc.collect()", "import wave", "waiting for the GIL"}
    assert any(cause.other_thread == program.pid for cause in time.pauses_ns)
    wait_for(lambda: program.do(*MARK) or program.do(HOOKS) == before)
    assert hooked_slots(program.pid, INTERPRETER) == 0
