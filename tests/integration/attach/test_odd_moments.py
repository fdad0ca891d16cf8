"""Programs that collect garbage, fork, exec or close descriptors while the agent loads."""

import signal
import sys
import time

import pytest

from tests.support.helpers import calls, find_python, program_command, python, wait_for
from tests.support.running import Viewer


def hold_the_agent(program, event, argument=""):
    """Its thread sets `held` at this audit event, and goes on at `released`, or after 0.5 s."""
    program.do(
        "held, released = threading.Event(), threading.Event()",
        "def hold(event, arguments):\n"
        f" if event == {event!r} and {argument!r} in str(arguments[:1]) and not held.is_set():\n"
        "  held.set(); released.wait(0.5)",
        "sys.addaudithook(hold)",
    )


@pytest.mark.parametrize("version", ["3.10", "3.11", "3.12", "3.14", "3.15"])
def test_no_finaliser_runs_on_the_agents_thread(start, attach, version):
    program = start(interpreter=find_python(version))
    program.do(
        "import gc; threads = set(); gc.set_threshold(100, 5)",
        "gc.callbacks.append(lambda *_: threads.add(threading.get_native_id()))",
        "gc.collect()",
    )
    attach(program.pid).detach()
    wait_for(lambda: program.do("gc.get_threshold()[:2]") == (100, 5))
    assert program.do("threads, gc.isenabled()") == ({program.pid}, True)
    program.assert_ends_well()


def test_nor_on_the_thread_that_takes_the_hooks_out(start, attach):
    program = start()
    viewer = attach(program.pid)
    viewer.kill()
    viewer.communicate()
    program.do(
        "import gc; threads = set(); gc.set_threshold(1)",
        "gc.callbacks.append(lambda *_: threads.add(threading.get_native_id()))",
    )
    wait_for(
        lambda: (
            program.mark(1) or not program.do("sys.__spec__._opprof_agent.module('agent').is_on()")
        )
    )
    wait_for(lambda: program.do("gc.get_threshold()[0]") == 1)
    assert program.do("threads") == {program.pid}


def test_what_the_program_does_to_the_collector_meanwhile_stands(start, keep, snapshot):
    program = start()
    hold_the_agent(program, "exec", "switching.py")
    viewer = keep(Viewer(program.pid, snapshot))
    program.do("import gc; held.wait(); gc.disable(); gc.set_threshold(5000)", "released.set()")
    viewer.wait_until_attached().detach()
    assert program.do("gc.isenabled(), gc.get_threshold()[0]") == (False, 5000)


@pytest.mark.parametrize("module", ["connection.py", "switching.py"])
def test_a_child_forked_while_the_agent_loads_is_whole(start, attach, keep, snapshot, module):
    program = start()
    threshold = program.do("import gc", "gc.get_threshold()")
    hold_the_agent(program, "exec", module)
    viewer = keep(Viewer(program.pid, snapshot))
    child = program.do(
        "held.wait(); child = os.fork(); child and os._exit(os.wait()[1])", "os.getpid()"
    )
    assert program.do("gc.get_threshold()") == threshold
    second = attach(child)
    program.mark(3)
    assert calls(second.detach()) == {"work": 3}
    assert not any(
        "could not load" in each for each in viewer.wait_until_attached().detach().warnings
    )


def test_an_exec_while_the_agent_loads_is_followed(start, keep, snapshot):
    program = start()
    hold_the_agent(program, "exec", "switching.py")
    viewer = keep(Viewer(program.pid, snapshot))
    program.tell(
        "held.wait()", f"os.execv({sys.executable!r}, {list(program_command('obedient'))!r})"
    )
    viewer.wait_until_attached()
    program.mark(3)
    assert calls(viewer.detach()) == {"work": 3}


REOPEN = (
    "held.wait(); os.closerange(3, 100); mine = [os.open('/dev/null', 0) for _ in range(9)];"
    "released.set()"
)


def test_a_descriptor_reopened_while_the_agent_loads_is_left_alone(start, keep, snapshot):
    program = start()
    hold_the_agent(program, "exec", "switching.py")
    viewer = keep(Viewer(program.pid, snapshot))
    program.do(REOPEN, "0")
    viewer.wait_until_attached().detach()
    assert program.do("{os.read(each, 1) for each in mine}") == {b""}


def test_a_descriptor_reopened_while_the_hooks_go_in_is_left_alone(start, keep, snapshot):
    program = start()
    program.do("sys.modules['torch'] = type(sys)('torch')", "0")
    hold_the_agent(program, "exec", "adapters/torch/__init__.py")
    viewer = keep(Viewer(program.pid, snapshot))
    program.do(REOPEN, "0")
    viewer.wait_until_attached().detach()
    assert program.do("{os.read(each, 1) for each in mine}") == {b""}


def test_detaching_leaves_the_import_system_as_it_was(start, attach):
    program = start()
    look = (
        "from importlib import _bootstrap, machinery; import resource",
        "repr((sys.meta_path, machinery.SourceFileLoader.exec_module,"
        " _bootstrap._ModuleLock.release, resource.setrlimit))",
    )
    before = program.do(*look)
    attach(program.pid).detach()
    assert program.do(*look) == before


def test_an_audit_hook_that_refuses_the_agent_is_named(start, keep, snapshot):
    program = start()
    program.do("def refuse(event, _): assert threading.get_native_id() == os.getpid()", "0")
    program.do("import gc; before = gc.get_threshold()", "sys.addaudithook(refuse)")
    assert "audit hook" in keep(Viewer(program.pid, snapshot)).communicate(timeout=60)[1]
    assert program.do("gc.isenabled() and gc.get_threshold() == before")
    program.assert_ends_well()


def test_a_descendant_that_cannot_answer_is_named_and_not_waited_for(start, keep, snapshot):
    program = start()
    keeps_the_gil = "import ctypes; print(flush=True); ctypes.PyDLL(None).sleep(60)"
    program.do(
        "import subprocess",
        f"child = subprocess.Popen({list(python(keeps_the_gil))!r}, stdout=subprocess.PIPE)",
        "child.stdout.readline()",
    )
    viewer = keep(Viewer(program.pid, snapshot))
    wait_for(snapshot.exists)
    time.sleep(0.5)
    viewer.send_signal(signal.SIGINT)
    said = viewer.communicate(timeout=6)[1]
    assert viewer.returncode == 0
    assert f"process {program.do('child.pid')}: it has not answered" in said
