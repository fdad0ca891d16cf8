"""The pause does not show in the system call that the main thread is in."""

import select
import time
from pathlib import Path

import pytest

from tests.support.helpers import program_command, run, wait_for
from tests.support.running import Program, status, wait_until_asleep

SIZE = 1 << 20


@pytest.fixture
def blocked_in(start):
    def blocked_in(call):
        program = start()
        program.do("from system_calls import *", call)
        return program

    return blocked_in


@pytest.fixture
def inject(keep):
    def inject(pid, *ways):
        """Returns the refusal, if there is one."""
        injector = keep(Program(program_command("bare_injector", pid, *ways)))
        injector.wait(60)
        return injector.communicate()[1]

    return inject


def pause_without_looking(pid, *ways):
    wait_until_asleep(pid)
    result = run(program_command("bare_injector", pid, "hasty", *ways))
    assert result.returncode == 0, result.stderr


def answer_in_time(program):
    assert select.select([program.stdout], [], [], 20)[0], "it still waits"
    return program.answer()


@pytest.mark.parametrize(
    "kind", ["write", "send", "writev", "pwritev2", "sendmsg", "sendfile", "splice"]
)
def test_a_transfer_that_is_paused_all_the_same_is_finished(blocked_in, kind):
    program = blocked_in(f"send({kind!r})")
    pause_without_looking(program.pid)
    assert program.do("") == (SIZE, True, int(kind == "sendmsg"))
    program.assert_ends_well()


def test_a_message_that_waits_for_all_is_finished(blocked_in):
    program = blocked_in("receive_all()")
    pause_without_looking(program.pid)
    assert program.do("") == (6, b"abcdef")


@pytest.mark.parametrize("name", ["sendmmsg", "recvmmsg"])
def test_a_batch_of_messages_is_finished(blocked_in, name):
    program = blocked_in(f"batch({name!r})")
    pause_without_looking(program.pid)
    assert program.do("") == (40, list(range(40)))


@pytest.mark.parametrize("kind", ["read", "getrandom"])
def test_a_transfer_that_never_blocks_is_finished(blocked_in, inject, kind):
    program = blocked_in(f"copy_until_a_line({kind!r})")
    assert inject(program.pid) == ""
    assert program.do("") == {32 << 20}


@pytest.mark.parametrize(
    ("kind", "error"),
    [
        *[("recv", "EAGAIN"), ("sigtimedwait", "EAGAIN"), ("semtimedop", "EAGAIN")],
        *[("epoll_wait", None), ("terminal", None), ("Python's epoll", None)],
    ],
)
def test_a_timeout_is_neither_cut_nor_begun_again(blocked_in, inject, kind, error):
    program = blocked_in(f"wait_until_a_line({kind!r}, 1.5)")
    time.sleep(0.75)  # a wait that began again from here on would be longer by half
    assert inject(program.pid) == ""
    errors, shortest, longest = program.do("")
    assert errors == {error} and 1.49 < shortest <= longest < 2.25


def test_a_call_with_no_safe_moment_is_named(blocked_in, inject):
    program = blocked_in("wait_until_a_line('recv', 600)")
    wait_until_asleep(program.pid)
    before = Path(f"/proc/{program.pid}/maps").read_text()
    assert "has been in recvfrom" in inject(program.pid, "impatient")
    assert Path(f"/proc/{program.pid}/maps").read_text() == before


IDLE_SERVERS = {
    "asyncio": "asyncio.run(asyncio.sleep(600))",
    "gevent": "gevent.sleep(600)",
    "socket": "(pair := socket.socketpair())[0].settimeout(600) or pair[0].recv(1)",
    "threading": "threading.Event().wait(600)",
}


@pytest.mark.parametrize("module", IDLE_SERVERS)
def test_an_idle_server_is_attached_to_at_once(start, inject, module):
    program = start()
    program.do(f"import {module}; print(0, flush=True)", IDLE_SERVERS[module])
    wait_for(lambda: Path(f"/proc/{program.pid}/syscall").read_text() != "running\n")
    assert inject(program.pid, "impatient") == ""
    assert not select.select([program.stdout], [], [], 0.1)[0]


@pytest.mark.parametrize(
    "call", ["time.sleep(600)", "signal.pause()", "os.writev(os.pipe()[1], PIECES)"]
)
def test_a_signal_during_the_pause_ends_the_main_threads_wait(blocked_in, call):
    program = blocked_in(f"until_interrupted(lambda: {call})")
    pause_without_looking(program.pid, "signal")
    assert answer_in_time(program) is True


def test_a_payload_is_unmapped_and_the_stub_is_used_again(start, inject):
    def address_space_after_injection():
        assert inject(program.pid) == ""
        wait_for(lambda: status(program.pid, "Threads") == "1")
        return status(program.pid, "VmSize"), Path(f"/proc/{program.pid}/maps").read_text()

    program = start()
    assert address_space_after_injection() == address_space_after_injection()
