"""Blocking calls for obedient.py to make. Through ctypes, nothing hides an EINTR."""

import ctypes
import errno
import fcntl
import os
import select
import signal
import socket
import struct
import tempfile
import termios
import threading
import time

libc = ctypes.CDLL(None, use_errno=True)
DATA = os.urandom(1 << 20)
PIECES = [DATA[start : start + 1024] for start in range(0, len(DATA), 1024)]


def after_a_line(action):
    """Answers once, as the caller is about to block."""
    thread = threading.Thread(target=lambda: (input(), action()), daemon=True)
    thread.start()
    print(0, flush=True)
    return thread


def send(kind):
    """Returns the count, whether the data came whole, and how many descriptors came with it."""
    near, far = socket.socketpair()
    near.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 14)
    out, received, descriptors = near.fileno(), bytearray(), []
    with tempfile.TemporaryFile() as file:
        os.pwrite(file.fileno(), DATA, 0)
        calls = {
            "write": lambda: os.write(out, DATA),
            "send": lambda: near.send(DATA),
            "writev": lambda: os.writev(out, PIECES),
            "pwritev2": lambda: os.pwritev(out, [DATA[:9], DATA[9:]], -1, os.RWF_SYNC),
            "sendmsg": lambda: socket.send_fds(near, PIECES, [file.fileno()]),
            "sendfile": lambda: os.sendfile(out, file.fileno(), 0, len(DATA)),
            "splice": lambda: os.splice(full_pipe(), out, 2 * len(DATA)),
        }

        def drain():
            while (message := socket.recv_fds(far, 1 << 16, 4))[0]:
                received.extend(message[0])
                descriptors.extend(message[1])

        reader = after_a_line(drain)
        count = calls[kind]()
    near.close()
    reader.join()
    return count, received == DATA, len(descriptors)


def full_pipe():
    reader, writer = os.pipe()
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, len(DATA))
    os.write(writer, DATA)
    return reader


def receive_all():
    near, far = socket.socketpair()
    far.send(b"abc")
    after_a_line(lambda: far.send(b"def"))
    buffers = [bytearray(2), bytearray(4)]
    return near.recvmsg_into(buffers, 0, socket.MSG_WAITALL)[0], b"".join(buffers)


def batch(name, count=40):
    """Datagrams of one byte. Returns the count, and the bytes that have arrived."""
    near, far = socket.socketpair(type=socket.SOCK_DGRAM)
    near.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1)
    data = (ctypes.c_ubyte * count)(*range(count) if name == "sendmmsg" else ())
    vectors = (ctypes.c_size_t * 2 * count)(
        *((ctypes.addressof(data) + n, 1) for n in range(count))
    )
    headers = (ctypes.c_size_t * 8 * count)(*((0, 0, ctypes.addressof(v), 1) for v in vectors))
    if name == "sendmmsg":
        other = after_a_line(lambda: [far.recv_into(memoryview(data)[n:]) for n in range(count)])
    else:
        far.send(b"\0")
        other = after_a_line(lambda: [far.send(bytes([n])) for n in range(1, count)])
    if (done := getattr(libc, name)(near.fileno(), headers, count, 0, None)) == count:
        other.join()
    return done, list(data)


def copy_until_a_line(kind):
    """These never block, so no look shows them. Returns the different counts."""
    buffer, counts = bytearray(32 << 20), set()
    with open("/dev/urandom", "rb", buffering=0) as device:
        calls = {
            "read": lambda: device.readinto(buffer),
            "getrandom": lambda: len(os.getrandom(len(buffer))),
        }
        waiting = after_a_line(lambda: None)
        while waiting.is_alive():
            counts.add(calls[kind]())
    return counts


def timed_wait(kind, seconds):
    """Returns a function that waits, and then returns the error's name if there was one."""
    timespec = struct.pack("ll", int(seconds), int(seconds % 1 * 1e9))
    timeval = struct.pack("ll", int(seconds), int(seconds % 1 * 1e6))
    buffer, poller = ctypes.create_string_buffer(128), select.epoll()
    near, far = socket.socketpair()
    near.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, timeval)
    _, terminal = os.openpty()
    modes = termios.tcgetattr(terminal)
    modes[3] &= ~termios.ICANON
    modes[6][termios.VMIN], modes[6][termios.VTIME] = 0, min(round(seconds * 10), 255)
    termios.tcsetattr(terminal, termios.TCSANOW, modes)
    calls = {
        "recv": lambda keep=far: libc.recv(near.fileno(), buffer, 1, 0),
        "epoll_wait": lambda: libc.epoll_wait(poller.fileno(), buffer, 1, int(seconds * 1000)),
        "sigtimedwait": lambda: libc.sigtimedwait(bytes(128), None, timespec),
        "semtimedop": lambda: take_semaphore(timespec),
        "terminal": lambda: libc.read(terminal, buffer, 1),
        "Python's epoll": lambda: len(poller.poll(seconds)),
    }
    return lambda: errno.errorcode[ctypes.get_errno()] if calls[kind]() < 0 else None


def take_semaphore(timespec):
    semaphore = libc.semget(0, 1, 0o600)
    try:
        return libc.semtimedop(semaphore, struct.pack("Hhh", 0, -1, 0), 1, timespec)
    finally:
        libc.semctl(semaphore, 0, 0)  # IPC_RMID


def wait_until_a_line(kind, seconds):
    """Returns the different errors, and the shortest and longest wait."""
    wait, errors, durations = timed_wait(kind, seconds), set(), []
    waiting = after_a_line(lambda: None)
    while waiting.is_alive():
        began = time.monotonic()
        errors.add(wait())
        durations.append(time.monotonic() - began)
    return errors, min(durations), max(durations)


def until_interrupted(call):
    """Returns whether SIGUSR1 has ended it. The signal has another thread to go to."""
    signal.signal(signal.SIGUSR1, signal.default_int_handler)
    threading.Thread(target=time.sleep, args=(600,), daemon=True).start()
    print(0, flush=True)
    try:
        call()
    except KeyboardInterrupt:
        return True
    return False
