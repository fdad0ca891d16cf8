"""The programs that are attached to. They know nothing of opprof.

Each loop checks its own results. For each line on stdin, the program waits until every loop has
made another round, and answers. It exits when stdin ends.
"""

import _ctypes
import ctypes
import os
import random
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator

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
    """ctypes lets go of the GIL, so the threads are really inside the allocator together."""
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
        _nudges.append(lambda: socket.create_connection(listener.getsockname()).close())
        yield
        while True:
            listener.accept()[0].close()
            yield


def importing() -> Loop:
    print(flush=True)  # ready before the import, unlike the others
    return matmul()


PROGRAMS: dict[str, tuple[Callable[[], Loop], int]] = {
    "matmul": (matmul, 1),
    "malloc": (malloc, 4),
    "dlopen": (dlopen, 1),
    "server": (server, 1),
    "importing": (importing, 1),
}
_nudges: list[Callable[[], None]] = []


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
        for nudge in _nudges:
            nudge()
        while any(now == then for now, then in zip(rounds, before, strict=True)):
            time.sleep(0.005)
        print(flush=True)
    os._exit(0)


def main(name: str) -> None:
    loop, threads = PROGRAMS[name]
    rounds = [0] * threads
    threading.Thread(target=_answer, args=(rounds,)).start()
    for index in range(1, threads):
        threading.Thread(target=_run, args=(loop, rounds, index)).start()
    _run(loop, rounds, 0)


if __name__ == "__main__":
    main(sys.argv[1])
