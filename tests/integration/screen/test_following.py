"""`top --follow` with real recorders."""

import contextlib
import os
import signal
import socket
import sys

from tests.support.hangs import recording, running, site_of, with_descendants
from tests.support.helpers import OPPROF, PROGRAMS, cli, python
from tests.support.running import require_ptrace
from tests.support.terminal import Terminal

LOOPBACK = "127.0.0.1"


def kill_all_under(process):
    """torchrun gives each rank a session of its own."""
    for pid in with_descendants([process.pid]):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def test_two_torchrun_nodes_are_followed_and_a_hung_rank_is_named(tmp_path, monkeypatch):
    require_ptrace()
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    with socket.create_server((LOOPBACK, 0)) as probe:
        port = probe.getsockname()[1]
    with contextlib.ExitStack() as stack:
        terminal = Terminal([*OPPROF, "top", "--follow", tmp_path], size=(160, 30))
        stack.callback(terminal.close)
        terminal.wait_for("Waiting for a snapshot")
        for number in range(2):
            job = [sys.executable, "-m", "torch.distributed.run", "--nnodes", 2]
            job += "--node-rank", number, "--master-addr", LOOPBACK, "--master-port", port
            job += PROGRAMS / "hangs_on_request.py", tmp_path / "hang"
            node = stack.enter_context(recording(tmp_path / f"node{number}.opprof", job))
            stack.callback(kill_all_under, node)
        terminal.wait_for("2 live", "aten::mul")
        (tmp_path / "hang").touch()
        waiting, hanging = (site_of("hangs_on_request", each) for each in ("all_reduce", "hanging"))
        terminal.wait_for(
            "Stuck: Rank 0 has waited", waiting, "Rank 1 made", f"sleeps at {hanging}"
        )
        terminal.type("3")
        terminal.wait_for("node0.opprof  live", "node1.opprof  live")
        terminal.type("q")
        assert terminal.finish()[0] == 0


def test_without_a_terminal_it_prints_the_report_when_the_job_has_ended(tmp_path):
    program = python("import opprof\nwith opprof.op('work'): pass\nraise SystemExit(3)")
    with running([*OPPROF, "top", "--follow", tmp_path]) as follower:
        assert "Waiting for a snapshot" in follower.stderr.readline()
        assert cli("record", "-o", tmp_path / "a.opprof", "--", *program).returncode == 3
        stdout, stderr = follower.communicate(timeout=60)
    assert follower.returncode == 3 and "nodes: 1 failed." in stderr
    assert ["work", "1"] in [line.split()[:2] for line in stdout.splitlines()]
