"""What /proc says about a process. It may come from another user, and is only ever parsed."""

from __future__ import annotations

import os
from typing import NamedTuple

_FORKED_WITHOUT_EXEC = 0x40
_KERNEL_THREAD = 0x200000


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
    started_s: float  # since boot
    stack: int  # changes with exec

    @property
    def has_not_execed(self) -> bool:
        return bool(self.flags & _FORKED_WITHOUT_EXEC)

    @property
    def is_kernel_thread(self) -> bool:
        return bool(self.flags & _KERNEL_THREAD)

    @property
    def age_s(self) -> float:
        return float(read("uptime").split()[0]) - self.started_s


class BlockedCall(NamedTuple):
    number: int
    arguments: tuple[int, ...]
    stack: int


class Progress(NamedTuple):
    sleeps: int
    preemptions: int
    cpu_ticks: int


def read(path: str) -> str:
    with open(f"/proc/{path}", "rb") as file:
        return file.read().decode("utf-8", "backslashreplace")


def status(pid: int | str) -> dict[str, str]:
    fields = (line.partition(":") for line in read(f"{pid}/status").split("\n"))
    return {name: value.strip() for name, _, value in fields}


def stat(pid: int) -> Stat:
    fields = read(f"{pid}/stat").rpartition(")")[2].split()
    return Stat(
        fields[0], int(fields[6]), int(fields[19]) / os.sysconf("SC_CLK_TCK"), int(fields[25])
    )


def mappings(pid: int) -> list[Mapping]:
    found = []
    for line in read(f"{pid}/maps").split("\n")[:-1]:
        span, permissions, offset, _, _, *path = line.split(maxsplit=5)
        start, end = (int(address, 16) for address in span.split("-"))
        found.append(Mapping(start, end, permissions, int(offset, 16), "".join(path)))
    return found


def blocked_call(pid: int) -> BlockedCall | None:
    """The system call that the main thread is blocked in."""
    try:
        number, *arguments, stack, _ = (int(each, 0) for each in read(f"{pid}/syscall").split())
    except (OSError, ValueError):
        return None
    return BlockedCall(number, tuple(arguments), stack) if arguments else None


def progress(pid: int) -> Progress:
    """Of the main thread."""
    fields = status(pid)
    user, system = read(f"{pid}/task/{pid}/stat").rpartition(")")[2].split()[11:13]
    sleeps, preemptions = fields["voluntary_ctxt_switches"], fields["nonvoluntary_ctxt_switches"]
    return Progress(int(sleeps), int(preemptions), int(user) + int(system))


def threads(pid: int) -> list[int]:
    return [int(each) for each in os.listdir(f"/proc/{pid}/task")]


def socket_protocol(pid: int, descriptor: int) -> str | None:
    try:
        name = os.getxattr(f"/proc/{pid}/fd/{descriptor}", "system.sockprotoname")
    except OSError:
        return None
    return name.rstrip(b"\0").decode("ascii", "replace")


def uid_as_seen_by(pid: int, uid: int) -> int:
    if os.readlink(f"/proc/{pid}/ns/user") == os.readlink("/proc/self/ns/user"):
        return uid
    for line in read(f"{pid}/uid_map").splitlines():
        inside, outside, count = map(int, line.split())
        if outside <= uid < outside + count:
            return inside + uid - outside
    return int(read("sys/kernel/overflowuid"))


class Memory:
    """Bound to the address space that the process has now: after an exec, every access fails."""

    def __init__(self, pid: int, *, writable: bool = False) -> None:
        self._descriptor = os.open(f"/proc/{pid}/mem", os.O_RDWR if writable else os.O_RDONLY)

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
