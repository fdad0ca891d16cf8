"""Prints the number of each signal that it gets, until its input ends."""

import os
import signal
import sys
import threading

CATCHABLE = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
signal.pthread_sigmask(signal.SIG_BLOCK, CATCHABLE)
threading.Thread(target=lambda: (sys.stdin.read(), os._exit(0))).start()
print("ready", flush=True)
while True:
    print(signal.sigwaitinfo(CATCHABLE).si_signo, flush=True)
