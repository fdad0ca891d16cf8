"""Runs the real injector on a pid, with nothing to load. It gives up when its input ends.

hasty: it pauses without looking, as when the thread enters a call just after the look.
impatient: it soon stops waiting for a safe moment.
signal: it sends SIGUSR1 to the process during the pause.
"""

import marshal
import os
import signal
import sys
import time

from opprof.errors import OpprofError
from opprof.target.attach import injector, pauses
from opprof.target.attach.stub import Stub, StubInput
from opprof.target.attach.x86_64.moments import SafeMomentWatcher
from opprof.target.launch.command import agent_file

pid, ways = int(sys.argv[1]), sys.argv[2:]
load = Stub.load


def signal_and_load(stub, thread):
    os.kill(pid, signal.SIGUSR1)
    time.sleep(0.1)  # in which another thread can take it
    load(stub, thread)


if "hasty" in ways:
    SafeMomentWatcher.is_safe = lambda _: True
if "impatient" in ways:
    pauses._SAFE_MOMENT_TIMEOUT_S = 0.1
if "signal" in ways:
    Stub.load = signal_and_load
code = agent_file("_native").with_name("attach_stub.bin").read_bytes()
try:
    injector._inject_with_retries(pid, StubInput(code, b"pass", marshal.dumps({})))
except OpprofError as error:
    sys.exit(str(error))
