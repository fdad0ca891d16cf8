"""Reads /proc. A process may belong to another user, so its data is only ever parsed."""

from __future__ import annotations

import contextlib
import math
import mmap
import os
import re
from typing import NamedTuple

_FORKED_WITHOUT_EXEC = 0x40
_KERNEL_THREAD = 0x200000
_TICK_NS = 10**9 // os.sysconf("SC_CLK_TCK")


class Mapping(NamedTuple):
    start: int
    end: int
    permissions: str
    offset: int
    path: str  # for display and matching; never opened

    @property
    def name(self) -> str:
        return self.path.removesuffix(" (deleted)").rpartition("/")[2]


class Stat(NamedTuple):
    state: str
    flags: int
    cpu_ns: int
    started_s: float  # since boot
    stack: int  # changes with exec
    system_ns: int  # the part of `cpu_ns` that is in the kernel
    minor_faults: int
    major_faults: int
    name: str
    wait_status: int  # of a process that has ended

    @property
    def has_not_execed(self) -> bool:
        return bool(self.flags & _FORKED_WITHOUT_EXEC)

    @property
    def is_kernel_thread(self) -> bool:
        return bool(self.flags & _KERNEL_THREAD)

    @property
    def age_s(self) -> float:
        return float(read("uptime").split()[0]) - self.started_s


class SchedulerTimes(NamedTuple):
    on_cpu_ns: int
    runnable_ns: int  # ready, but without a CPU


class BlockedCall(NamedTuple):
    number: int
    arguments: tuple[int, ...]
    stack: int


class Progress(NamedTuple):
    sleeps: int
    preemptions: int
    cpu_ns: int


def path(entry: str) -> str:
    return f"/proc/{entry}"


def read(entry: str) -> str:
    with open(path(entry), "rb", buffering=0) as file:
        return file.readall().decode("utf-8", "backslashreplace")


def resident_bytes(pid: int) -> int:
    """Returns 0 for a process that has ended."""
    try:
        return int(read(f"{pid}/statm").split()[1]) * mmap.PAGESIZE
    except OSError:
        return 0


def read_link(entry: str) -> str:
    return os.readlink(os.fsencode(path(entry))).decode("utf-8", "backslashreplace")


def setting(name: str, default: int) -> int:
    """Returns a numeric sysctl, such as "net/core/somaxconn"."""
    try:
        return int(read(f"sys/{name}"))
    except (OSError, ValueError):
        return default


def yama_scope() -> int:
    return setting("kernel/yama/ptrace_scope", default=0)


def soft_limit(pid: int, name: str) -> float:
    try:
        found = re.search(rf"^Max {name} +(\d+)", read(f"{pid}/limits"), re.MULTILINE)
    except OSError:
        return math.inf
    return int(found[1]) if found else math.inf


def clock_offset_ns(pid: int) -> int:
    """Returns by how much the process's time namespace shifts CLOCK_MONOTONIC."""
    try:
        _, seconds, nanoseconds, *_ = read(f"{pid}/timens_offsets").split()
    except (OSError, ValueError):
        return 0
    return int(seconds) * 10**9 + int(nanoseconds)


def status(pid: int | str) -> dict[str, str]:
    fields = (line.partition(":") for line in read(f"{pid}/status").split("\n"))
    return {name: value.strip() for name, _, value in fields}


def signals_in(mask: str) -> set[int]:
    """Decodes a signal mask from `status`, such as SigCgt."""
    return {number for number in range(1, 65) if int(mask, 16) >> (number - 1) & 1}


def stat(pid: int | str) -> Stat:
    head, _, tail = read(f"{pid}/stat").rpartition(")")
    fields = tail.split()
    return Stat(
        state=fields[0],
        flags=int(fields[6]),
        cpu_ns=(int(fields[11]) + int(fields[12])) * _TICK_NS,
        started_s=int(fields[19]) * _TICK_NS / 1e9,
        stack=int(fields[25]),
        system_ns=int(fields[12]) * _TICK_NS,
        minor_faults=int(fields[7]),
        major_faults=int(fields[9]),
        name=head.partition("(")[2],
        wait_status=int(fields[49]),
    )


def thread_stat(pid: int, tid: int) -> Stat:
    return stat(f"{pid}/task/{tid}")


def scheduler_times(pid: int, tid: int) -> SchedulerTimes | None:
    """Returns None where the kernel keeps no such counts."""
    try:
        on_cpu_ns, runnable_ns, time_slices = map(int, read(f"{pid}/task/{tid}/schedstat").split())
    except FileNotFoundError:
        return None
    return SchedulerTimes(on_cpu_ns, runnable_ns) if time_slices else None


def idle_times_ns() -> dict[int, int]:
    """Returns for how long each CPU has had nothing to run."""
    lines = re.findall(r"^cpu(\d+) \d+ \d+ \d+ (\d+) (\d+)", read("stat"), re.MULTILINE)
    return {int(cpu): (int(idle) + int(for_disks)) * _TICK_NS for cpu, idle, for_disks in lines}


def namespace_ids(pid: int, tid: int) -> list[int]:
    """Returns a thread's id in each PID namespace, from ours inward."""
    return [int(each) for each in status(f"{pid}/task/{tid}").get("NSpid", str(tid)).split()]


def mappings(pid: int) -> list[Mapping]:
    found = []
    for line in read(f"{pid}/maps").split("\n")[:-1]:
        span, permissions, offset, _, _, *file = line.split(maxsplit=5)
        start, end = (int(address, 16) for address in span.split("-"))
        found.append(Mapping(start, end, permissions, int(offset, 16), "".join(file)))
    return found


def blocked_call(pid: int | str) -> BlockedCall | None:
    """Returns the system call that the main thread, or "PID/task/TID", is blocked in."""
    try:
        number, *arguments, stack, _ = (int(each, 0) for each in read(f"{pid}/syscall").split())
    except (OSError, ValueError):
        return None
    return BlockedCall(number, tuple(arguments), stack) if arguments else None


def progress(pid: int) -> Progress:
    """Returns counters that change whenever the main thread has run."""
    fields = status(pid)
    sleeps, preemptions = fields["voluntary_ctxt_switches"], fields["nonvoluntary_ctxt_switches"]
    return Progress(int(sleeps), int(preemptions), thread_stat(pid, pid).cpu_ns)


def threads(pid: int) -> list[int]:
    return [int(each) for each in os.listdir(path(f"{pid}/task"))]


def descendants(pid: int) -> list[int]:
    """Asks each thread for its children, which is far cheaper than reading every process."""
    if not os.path.exists(path("thread-self/children")):  # the kernel was built without it
        import psutil

        with contextlib.suppress(psutil.Error):
            return [each.pid for each in psutil.Process(pid).children(recursive=True)]
    family = [pid]
    for parent in family:
        with contextlib.suppress(OSError):  # it has ended
            for tid in threads(parent):
                with contextlib.suppress(OSError):
                    family += map(int, read(f"{parent}/task/{tid}/children").split())
    return family[1:]


def socket_protocol(pid: int, descriptor: int) -> str | None:
    try:
        name = os.getxattr(path(f"{pid}/fd/{descriptor}"), "system.sockprotoname")
    except OSError:
        return None
    return name.rstrip(b"\0").decode("ascii", "replace")


def uid_as_seen_by(pid: int, uid: int) -> int:
    if read_link(f"{pid}/ns/user") == read_link("self/ns/user"):
        return uid
    for line in read(f"{pid}/uid_map").splitlines():
        inside, outside, count = map(int, line.split())
        if outside <= uid < outside + count:
            return inside + uid - outside
    return int(read("sys/kernel/overflowuid"))


class Memory:
    """A process's memory. After the process has called exec, every access fails."""

    def __init__(self, pid: int, *, writable: bool = False) -> None:
        self._descriptor = os.open(path(f"{pid}/mem"), os.O_RDWR if writable else os.O_RDONLY)

    def __enter__(self) -> Memory:
        return self

    def __exit__(self, *exception: object) -> None:
        os.close(self._descriptor)

    def read(self, address: int, size: int) -> bytes:
        content = os.pread(self._descriptor, size, address) if 0 <= address < 1 << 62 else b""
        if len(content) != size:
            raise OSError(f"its memory at {address:#x} cannot be read")
        return content

    def number(self, address: int, size: int = 8) -> int:
        return int.from_bytes(self.read(address, size), "little")

    def write(self, address: int, content: bytes) -> None:
        if os.pwrite(self._descriptor, content, address) != len(content):
            raise OSError(f"its memory at {address:#x} cannot be written")
