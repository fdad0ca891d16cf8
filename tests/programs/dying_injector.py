"""Runs the real injector on a pid again and again, killing it one ptrace request later each time.

Prints how many were killed before one got to the end.
"""

import itertools
import marshal
import os
import signal
import sys
import time

from opprof.target.attach import injector
from opprof.target.attach.ptrace import Tracee
from opprof.target.attach.stub import StubInput
from opprof.target.launch.command import agent_file

STUB = agent_file("_native").with_name("attach_stub.bin").read_bytes()


def inject_and_die_after(requests):
    request, numbers = Tracee._request, itertools.count(1)

    def request_then_die(*arguments, **keywords):
        result = request(*arguments, **keywords)
        if next(numbers) == requests:
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    Tracee._request = request_then_die
    # With a new ending it is a new stub, which has to map a place of its own as the first one does.
    stub_input = StubInput(STUB + os.urandom(8), b"pass", marshal.dumps({}))
    injector._inject_with_retries(int(sys.argv[1]), stub_input)


for requests in itertools.count(1):
    if not (child := os.fork()):
        inject_and_die_after(requests)
        os._exit(0)
    if (status := os.waitpid(child, 0)[1]) != signal.SIGKILL:
        print(requests - 1)
        sys.exit(status != 0)
    time.sleep(0.01)
