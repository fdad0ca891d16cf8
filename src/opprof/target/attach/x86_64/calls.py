"""The system calls that attaching has to know."""

from __future__ import annotations

import enum


class Call(enum.IntEnum):
    READ = 0
    WRITE = 1
    CLOSE = 3
    POLL = 7
    MMAP = 9
    MUNMAP = 11
    PREAD = 17
    READV = 19
    WRITEV = 20
    SELECT = 23
    PAUSE = 34
    NANOSLEEP = 35
    SENDFILE = 40
    CONNECT = 42
    ACCEPT = 43
    SENDTO = 44
    RECVFROM = 45
    SENDMSG = 46
    RECVMSG = 47
    WAIT4 = 61
    SEMOP = 65
    MSGRCV = 70
    FCNTL = 72
    FLOCK = 73
    SIGTIMEDWAIT = 128
    SIGSUSPEND = 130
    FUTEX = 202
    IO_GETEVENTS = 208
    RESTART_SYSCALL = 219
    SEMTIMEDOP = 220
    CLOCK_NANOSLEEP = 230
    EPOLL_WAIT = 232
    MQ_TIMEDRECEIVE = 243
    WAITID = 247
    PSELECT = 270
    PPOLL = 271
    SPLICE = 275
    EPOLL_PWAIT = 281
    ACCEPT4 = 288
    PREADV = 295
    TGSIGQUEUEINFO = 297
    RECVMMSG = 299
    SENDMMSG = 307
    GETRANDOM = 318
    COPY_FILE_RANGE = 326
    PREADV2 = 327
    PWRITEV2 = 328
    IO_PGETEVENTS = 333
    IO_URING_ENTER = 426
    PIDFD_OPEN = 434
    PIDFD_GETFD = 438
    EPOLL_PWAIT2 = 441
    FUTEX_WAITV = 449


ARGUMENT_REGISTERS = ("rdi", "rsi", "rdx", "r10", "r8", "r9")

# Calls that wait on the descriptor that is their first argument.
RECEIVING = (
    *(Call.READ, Call.READV, Call.PREADV2, Call.RECVFROM, Call.RECVMSG, Call.RECVMMSG),
    *(Call.ACCEPT, Call.ACCEPT4),
)
# Calls in which an idle thread waits. Each can be restarted after a pause.
WAITING = (
    *RECEIVING,
    *(Call.POLL, Call.PPOLL, Call.SELECT, Call.PSELECT, Call.CONNECT),
    *(Call.EPOLL_WAIT, Call.EPOLL_PWAIT, Call.EPOLL_PWAIT2),
    *(Call.PAUSE, Call.SIGTIMEDWAIT, Call.SIGSUSPEND, Call.WAIT4, Call.WAITID),
    *(Call.NANOSLEEP, Call.CLOCK_NANOSLEEP, Call.RESTART_SYSCALL),
    *(Call.FUTEX, Call.FUTEX_WAITV, Call.FLOCK, Call.FCNTL, Call.SEMOP, Call.SEMTIMEDOP),
    *(Call.MSGRCV, Call.MQ_TIMEDRECEIVE),
    *(Call.IO_GETEVENTS, Call.IO_PGETEVENTS, Call.IO_URING_ENTER),
)


def name_of(number: int) -> str:
    try:
        return Call(number).name.lower()
    except ValueError:
        return f"system call {number}"
