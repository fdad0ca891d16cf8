"""The programs that are attached to. They know nothing of opprof.

Each loop checks its own results. For each line on stdin, the program waits until every loop has
made another round, and answers. It exits when stdin ends.
"""

import _ctypes
import contextlib
import ctypes
import functools
import itertools
import os
import random
import signal
import socket
import sys
import tempfile
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from typing import NamedTuple

Loop = Iterator[None]


def matmul() -> Loop:
    import torch

    torch.set_num_threads(1)
    a, b = torch.randn(96, 96), torch.randn(96, 96)
    expected = (a @ b).relu()
    while True:
        assert torch.equal((a @ b).relu(), expected), "a wrong result"
        yield


def malloc() -> Loop:
    """Allocates and frees. ctypes releases the GIL, so threads are in the allocator at once."""
    libc = ctypes.CDLL(None)
    libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
    while True:
        sizes = random.choices((24, 2000, 70_000, 300_000), k=50)
        blocks = [ctypes.memset(libc.malloc(size), size % 251, size) for size in sizes]
        for block, size in zip(blocks, sizes, strict=True):
            assert ctypes.string_at(block + size - 1, 1)[0] == size % 251, "a damaged block"
            libc.free(block)
        yield


def dlopen() -> Loop:
    while True:
        library = ctypes.CDLL("libstdc++.so.6")
        assert library.__cxa_demangle
        _ctypes.dlclose(library._handle)
        yield


def server() -> Loop:
    """Waits in accept. A round happens only when an answer is due."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        _wakeups.append(lambda: socket.create_connection(listener.getsockname()).close())
        yield
        while True:
            listener.accept()[0].close()
            yield


def importing() -> Loop:
    print(flush=True)  # ready before the import, unlike the others
    return matmul()


def writers() -> Loop:
    """Sends blocks larger than the socket's buffer, so that a pause can interrupt one."""
    block = os.urandom(1 << 20)
    pieces = [block[start : start + 5000] for start in range(0, len(block), 5000)]
    near, far = socket.socketpair()

    def read() -> Loop:
        while True:
            assert far.recv(len(block), socket.MSG_WAITALL) == block, "a damaged block"
            yield

    threading.Thread(target=_run, args=(read, [0], 0)).start()
    with tempfile.TemporaryFile() as file:
        os.pwrite(file.fileno(), block, 0)
        calls: dict[str, Callable[[], int]] = {
            "writev": lambda: os.writev(near.fileno(), pieces),
            "sendmsg": lambda: near.sendmsg(pieces),
            "sendfile": lambda: os.sendfile(near.fileno(), file.fileno(), 0, len(block)),
            "write": lambda: os.write(near.fileno(), block),
        }
        for name, call in itertools.cycle(calls.items()):
            assert call() == len(block), f"a short {name}"
            yield


class _SignalError(Exception):
    pass


def forks() -> Loop:
    """Forks while signals arrive. Python drops a handler's exception inside an at-fork hook."""
    handled: list[int] = []

    def interrupt(number: int, frame: object) -> None:
        handled.append(number)
        raise _SignalError

    signal.signal(signal.SIGALRM, interrupt)
    signal.signal(signal.SIGTERM, interrupt)
    warnings.simplefilter("ignore", DeprecationWarning)  # about forking with threads
    # Each child is terminated just after Python's own hooks. Its handler runs in the next Python.
    os.register_at_fork(
        after_in_child=functools.partial(ctypes.CDLL(None)["raise"], int(signal.SIGTERM))
    )
    while True:
        handled.clear()
        with contextlib.suppress(_SignalError):
            signal.setitimer(signal.ITIMER_REAL, random.uniform(0.0001, 0.003))
            while not handled:
                _fork()
            raise AssertionError("an interrupt was lost")
        # The fork hangs if the interrupt has left a lock held.
        (other := threading.Thread(target=_fork)).start()
        other.join()
        with contextlib.suppress(ChildProcessError):
            while True:
                assert os.wait()[1] == 0, "a child has survived SIGTERM"
        yield
        time.sleep(0.01)  # or the viewer would do nothing but follow children


def _fork() -> None:
    parent = os.getpid()
    try:
        if os.fork() == 0:
            time.sleep(0.01)
            os._exit(1)
    finally:
        if os.getpid() != parent:
            os._exit(0)


def modules() -> Loop:
    """Iterates over sys.modules, which raises if a module is added meanwhile."""
    import numpy

    while True:
        names = [name for name, module in sys.modules.items() if hasattr(module, "__dict__")]
        assert numpy.add(len(names), 1) == len(names) + 1, "a wrong result"
        yield


class Program(NamedTuple):
    loop: Callable[[], Loop]
    share: int  # of the attaches
    attaches_per_run: int = 50  # the agent loads only with the first
    threads: int = 1


PROGRAMS = {
    "matmul": Program(matmul, 12),
    "malloc": Program(malloc, 14, threads=4),
    "dlopen": Program(dlopen, 14),
    "server": Program(server, 12),
    "writers": Program(writers, 20),
    "forks": Program(forks, 14, attaches_per_run=10),
    "modules": Program(modules, 11, attaches_per_run=2),
    "importing": Program(importing, 3, attaches_per_run=1),
}
_wakeups: list[Callable[[], None]] = []


def _run(loop: Callable[[], Loop], rounds: list[int], index: int) -> None:
    try:
        for _ in loop():
            rounds[index] += 1
    except BaseException:
        traceback.print_exc()
    os._exit(1)


def _answer(rounds: list[int]) -> None:
    for _ in sys.stdin:
        while not all(rounds):
            time.sleep(0.005)
        before = rounds[:]
        for wake in _wakeups:
            wake()
        while any(now == then for now, then in zip(rounds, before, strict=True)):
            time.sleep(0.005)
        print(flush=True)
    os._exit(0)


def main(name: str) -> None:
    loop, _, _, threads = PROGRAMS[name]
    rounds = [0] * threads
    threading.Thread(target=_answer, args=(rounds,)).start()
    for index in range(1, threads):
        threading.Thread(target=_run, args=(loop, rounds, index)).start()
    _run(loop, rounds, 0)


if __name__ == "__main__":
    main(sys.argv[1])
