"""Checks that a process's seccomp filters would not kill it for what the agent does.

A filter that only makes a call fail is harmless: the agent then says why it cannot load.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable

from opprof import procfs
from opprof.errors import OpprofError
from opprof.target.attach.ptrace import Tracee

_CALLS = """
    read=0 write=1 close=3 fstat=5 lseek=8 mmap=9 mprotect=10 munmap=11 brk=12 rt_sigaction=13
    rt_sigprocmask=14 rt_sigreturn=15 ioctl=16 pread64=17 sched_yield=24 mremap=25 madvise=28
    getpid=39 socket=41 connect=42 sendto=44 sendmsg=46 getsockopt=55 clone=56 exit=60 uname=63
    fcntl=72 ftruncate=77 readlink=89 times=100 geteuid=107 gettid=186 futex=202
    sched_getaffinity=204 restart_syscall=219 clock_gettime=228 clock_nanosleep=230 openat=257
    newfstatat=262 set_robust_list=273 prlimit64=302 getrandom=318 memfd_create=319 rseq=334
    clone3=435
"""
AGENTS_CALLS = {name: int(number) for name, number in (each.split("=") for each in _CALLS.split())}
STUBS_CALLS = ("mmap", "munmap", "getpid", "rt_sigreturn")  # to put the stub's code in place

_CAP_SYS_ADMIN = 1 << 21
_INSTRUCTION = struct.Struct("<HBBI")
_LOAD, _JUMP, _RETURN = 0x20, 0x05, 0x06
_CLASS = 0x07
_IF_EQUAL, _IF_ABOVE, _IF_NOT_BELOW, _IF_ANY_BIT = 0x15, 0x25, 0x35, 0x45
_NUMBER_OFFSET, _MACHINE_OFFSET, _X86_64 = 0, 4, 0xC000003E
# In the upper half of a result: kill the thread, send SIGSYS, kill the process.
_FATAL_ACTIONS = (0x0000, 0x0003, 0x8000)


def read_filters(pid: int, tracee: Tracee) -> list[bytes]:
    """Returns the seccomp filters of a paused thread."""
    if not _filter_count(pid):
        return []
    try:
        return tracee.seccomp_filters()
    except OSError:
        _require_no_filter_of_its_own(pid)
        return []  # a container's, which opprof runs under too


def require_readable_filters(pid: int) -> None:
    """Refuses unreadable filters before pausing, as a cut transfer could not then be resumed."""
    if _filter_count("self") or not int(procfs.status("self")["CapEff"], 16) & _CAP_SYS_ADMIN:
        _require_no_filter_of_its_own(pid)


def require_harmless(pid: int, filters: list[bytes], calls: Iterable[str]) -> None:
    for name in calls:
        number = AGENTS_CALLS[name]
        if any(may_be_fatal(_INSTRUCTION.iter_unpack(each), number) for each in filters):
            raise OpprofError(
                f"the seccomp filter of process {pid} could kill it for calling {name}, which "
                "the agent does. Allow that call, or let forbidden calls fail instead (systemd: "
                "SystemCallErrorNumber=EPERM)."
            )


def may_be_fatal(instructions: Iterable[tuple[int, ...]], number: int) -> bool:
    """Returns whether a filter could kill the process for this call, with any arguments."""
    known = {_NUMBER_OFFSET: number, _MACHINE_OFFSET: _X86_64}
    # Jumps only go forward, so one pass sees every value that can reach an instruction.
    arriving: dict[int, set[int | None]] = {0: {None}}
    for index, (code, if_true, if_false, constant) in enumerate(instructions):
        for value in arriving.pop(index, ()):
            if code & _CLASS == _RETURN:
                if code != _RETURN or constant >> 16 in _FATAL_ACTIONS:
                    return True
            elif code & _CLASS == _JUMP:
                skips = [if_true if each else if_false for each in _outcomes(code, value, constant)]
                for skip in [constant] if code == _JUMP else skips:
                    arriving.setdefault(index + 1 + skip, set()).add(value)
            else:
                loaded = known.get(constant) if code == _LOAD else None
                arriving.setdefault(index + 1, set()).add(loaded)
    return False


def _outcomes(code: int, value: int | None, constant: int) -> tuple[bool, ...]:
    if value is None:
        return True, False
    tests = {
        _IF_EQUAL: value == constant,
        _IF_ABOVE: value > constant,
        _IF_NOT_BELOW: value >= constant,
        _IF_ANY_BIT: bool(value & constant),
    }
    return (tests[code],) if code in tests else (True, False)


def _require_no_filter_of_its_own(pid: int) -> None:
    if _filter_count(pid) > _filter_count("self"):
        raise OpprofError(
            f"process {pid} has a seccomp filter of its own, which might kill it for loading the "
            "agent. Run opprof as root on the host, where it can check the filter first."
        )


def _filter_count(pid: int | str) -> int:
    status = procfs.status(pid)
    return int(status.get("Seccomp_filters", status.get("Seccomp") == "2"))  # the count: Linux 5.9
