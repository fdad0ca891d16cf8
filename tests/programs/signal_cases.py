"""Programs whose signal handlers raise while the agent is at work. Each prints what it saw."""

import os
import signal
import sys
import threading
import time

dropped = []
sys.unraisablehook = lambda error: dropped.append(repr(error.object))


class Expired(Exception):
    pass


def expire(*_):
    raise Expired


def signal_within_the_agent(file, number=signal.SIGALRM):
    """The signal arrives just as the agent begins to run this file of its own."""

    def aim(event, arguments):
        if event == "exec" and arguments[0].co_filename == f"<opprof agent>/{file}":
            os.kill(os.getpid(), number)

    sys.addaudithook(aim)


def import_():
    signal.signal(signal.SIGALRM, expire)
    signal_within_the_agent("adapters/torch/__init__.py")
    sys.path.insert(0, sys.argv[2])
    try:
        import torch  # noqa: F401
    except Expired:
        return "raised"


def block():
    import opprof

    signal_within_the_agent("adapters/numpy/__init__.py", signal.SIGINT)
    try:
        with opprof.profile(nested=True):
            return "entered"
    except KeyboardInterrupt:
        is_off = opprof.instrument._native.active_segment() is None
        with opprof.profile() as run:
            pass
        return is_off, run.result().warnings


def end_of_block():
    import ctypes

    import opprof

    class Interrupting:
        """After an operator, such as `a @ b` or this one, Python does not look for signals."""

        __getitem__ = staticmethod(getattr(ctypes.CDLL(None), "raise"))

    try:
        with opprof.profile():
            Interrupting()[signal.SIGINT.value]
    except KeyboardInterrupt:
        return opprof.instrument._native.active_segment() is None


def fork_and_exit():
    if os.fork() == 0:
        os._exit(0)


def fork():
    """The signal is sent by a hook in C, so it is first seen in the next Python code."""
    import ctypes
    import functools

    send = getattr(ctypes.CDLL(None), "raise")
    signal.signal(signal.SIGALRM, expire)
    os.register_at_fork(before=functools.partial(send, signal.SIGALRM.value))
    try:
        fork_and_exit()
    except Expired:
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        later = threading.Thread(target=fork_and_exit, daemon=True)
        later.start()
        later.join(5)
        return "raised", "hangs" if later.is_alive() else "works"


def child():
    """SIGTERM reaches each worker while the agent is starting in it, as that calls os.urandom."""
    import logging  # noqa: F401  (it has fork hooks in Python, registered after the agent's)
    import multiprocessing

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    parent, urandom = os.getpid(), os.urandom

    def urandom_with_signal(size):
        if os.getpid() != parent:
            os.kill(os.getpid(), signal.SIGTERM)
        return urandom(size)

    os.urandom = urandom_with_signal
    worker = multiprocessing.get_context("fork").Process(target=time.sleep, args=(60,))
    worker.start()
    worker.join(10)
    has_survived = worker.is_alive()
    worker.kill()
    return "survived" if has_survived else "ended"


print(globals()[sys.argv[1]](), dropped)
