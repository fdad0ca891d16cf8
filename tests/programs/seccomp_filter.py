"""As a program: a system call's number, an action, and a command to run under that filter."""

import ctypes
import errno
import os
import struct
import sys

ACTIONS = {"allow": 0x7FFF0000, "deny": 0x50000 | errno.EPERM, "trap": 0x30000, "kill": 1 << 31}
LOAD, SKIP_UNLESS_EQUAL, RETURN = 0x20, 0x15, 0x06
SET_NO_NEW_PRIVILEGES, SET_SECCOMP, FILTER = 38, 22, 2


def install(numbers, action, otherwise="allow"):
    steps = [(LOAD, 0, 0, 0)]
    for number in numbers:
        steps += [(SKIP_UNLESS_EQUAL, 0, 1, number), (RETURN, 0, 0, ACTIONS[action])]
    steps.append((RETURN, 0, 0, ACTIONS[otherwise]))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program, libc = struct.pack("HP", len(steps), ctypes.addressof(code)), ctypes.CDLL(None)
    assert libc.prctl(SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0) == 0
    assert libc.prctl(SET_SECCOMP, FILTER, program) == 0


if __name__ == "__main__":
    install([int(sys.argv[1])], sys.argv[2])
    os.execvp(sys.argv[3], sys.argv[3:])
