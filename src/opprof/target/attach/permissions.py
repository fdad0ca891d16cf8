"""Explains why a process cannot be attached to, and what to do about it."""

from __future__ import annotations

import math
import os
import pwd

from opprof import procfs
from opprof.errors import OpprofError
from opprof.target.attach.interpreter import NotNowError, NotPythonError

_CAP_SYS_PTRACE = 1 << 19
_STRICT_SECCOMP = "1"
_ROOM_FOR_THE_LIBRARY = 64 << 20  # once loaded, the agent checks for its segment itself
_LAUNCH_INSTEAD = "start the program with `opprof top -- COMMAND`"
_GRANT_CAPABILITY = (
    "Grant it: `docker run --cap-add SYS_PTRACE`, or SYS_PTRACE under "
    "securityContext.capabilities.add in Kubernetes"
)


def no_such_process(pid: int) -> OpprofError:
    return OpprofError(f"there is no process {pid}. `opprof top` alone lists those to choose from.")


def require_supported_machine() -> None:
    if (machine := os.uname().machine) != "x86_64":
        raise OpprofError(f"opprof attaches on x86-64 only, not on {machine}; {_LAUNCH_INSTEAD}.")


def require_attachable(pid: int) -> procfs.Stat:
    """Checks the conditions for attaching that can be read without ptrace permission."""
    try:
        status, stat = procfs.status(pid), procfs.stat(pid)
    except (FileNotFoundError, ProcessLookupError):
        raise no_such_process(pid) from None
    if int(status["Tgid"]) != pid:
        raise OpprofError(f"{pid} is a thread. Give its process: --pid {status['Tgid']}.")
    if stat.is_kernel_thread:
        raise NotPythonError(f"process {pid} is a part of the kernel. Give a Python process.")
    if stat.state in "ZX":
        what = "has exited" if status["Threads"] == "1" else "has no main thread any more"
        raise OpprofError(f"process {pid} {what}. Give a running one, or {_LAUNCH_INSTEAD}.")
    if tracer := int(status["TracerPid"]):
        raise NotNowError(
            f"process {pid} already has a debugger attached ({_describe(tracer)}), and Linux "
            "allows only one. Detach that first."
        )
    if stat.state == "T":
        raise stopped(pid)
    if status.get("Seccomp") == _STRICT_SECCOMP:
        raise OpprofError(
            f"process {pid} is in strict seccomp mode, so attaching would kill it. Leave that off "
            "while you profile."
        )
    if "shstk" in status.get("x86_Thread_features", ""):
        raise OpprofError(
            f"process {pid} has a shadow stack, which attaching would violate; {_LAUNCH_INSTEAD}."
        )
    if procfs.soft_limit(pid, "file size") < _ROOM_FOR_THE_LIBRARY:
        # The agent's files are in memory, but writing past the limit raises SIGXFSZ all the same.
        raise OpprofError(
            f"process {pid} has a limit on file size that leaves opprof no room. Raise it: "
            f"`prlimit --pid {pid} --fsize=unlimited`."
        )
    return stat


def require_unlimited_memory(pid: int) -> None:
    """Refuses a process under `ulimit -v` or `-d`, which our mappings could make fail later."""
    for name, flag, resource in (("address space", "-v", "as"), ("data size", "-d", "data")):
        limit = procfs.soft_limit(pid, name)
        if limit < math.inf and os.environ.get("OPPROF_IGNORE_ULIMIT") != "1":
            raise OpprofError(
                f"process {pid} has a limit on its {name} (`ulimit {flag} {int(limit) >> 10}`), so "
                "opprof's share could make it run out of memory. Lift the limit "
                f"(`prlimit --pid {pid} --{resource}=unlimited`), or run opprof with "
                "OPPROF_IGNORE_ULIMIT=1 to take the risk."
            )


def stopped(pid: int) -> OpprofError:
    return OpprofError(f"process {pid} is stopped. Continue it first: `kill -CONT {pid}`.")


def refusal(pid: int) -> OpprofError:
    """Explains why the kernel refused ptrace. The kernel gives no reason, so check its rules."""
    require_attachable(pid)
    ours, theirs = procfs.status("self"), procfs.status(pid)
    capable = int(ours["CapEff"], 16) & _CAP_SYS_PTRACE
    as_root = f"Run opprof as root (`sudo opprof top --pid {pid}`)"
    scope = procfs.yama_scope()
    if scope >= 3:
        return OpprofError(
            "kernel.yama.ptrace_scope is 3, which forbids attaching until the next reboot; "
            f"{_LAUNCH_INSTEAD}."
        )
    if not capable and (os.geteuid() == 0 or not int(ours["CapBnd"], 16) & _CAP_SYS_PTRACE):
        if os.geteuid() == 0 or _is_ours(theirs):
            return OpprofError(
                f"attaching to process {pid} needs the capability CAP_SYS_PTRACE, which opprof "
                f"lacks here. {_GRANT_CAPABILITY}; or {_LAUNCH_INSTEAD}."
            )
        as_root = "Run opprof with the capability CAP_SYS_PTRACE"
    if not capable and not _is_ours(theirs):
        return OpprofError(
            f"process {pid} belongs to {_owner(theirs)}. {as_root}, or with the process's own "
            "user and group."
        )
    if not capable and scope:
        return OpprofError(
            f"kernel.yama.ptrace_scope is {scope}, which lets only root attach. {as_root}, or "
            f"`sudo sysctl kernel.yama.ptrace_scope=0`, or {_LAUNCH_INSTEAD}."
        )
    if not capable and _is_non_dumpable_or_privileged(pid, ours, theirs):
        return OpprofError(
            f"process {pid} has capabilities, has changed its user, or has made itself "
            f"non-dumpable, so attaching needs CAP_SYS_PTRACE. {as_root}."
        )
    return OpprofError(
        f"a security policy (seccomp, SELinux, AppArmor or a user namespace) forbids attaching to "
        f"process {pid}. Allow ptrace in it, or {_LAUNCH_INSTEAD}."
    )


def _is_ours(status: dict[str, str]) -> bool:
    uids, gids = ({*map(int, status[kind].split()[:3])} for kind in ("Uid", "Gid"))
    return uids == {os.getuid()} and gids == {os.getgid()}


def _is_non_dumpable_or_privileged(pid: int, ours: dict[str, str], theirs: dict[str, str]) -> bool:
    has_more_capabilities = int(theirs["CapPrm"], 16) & ~int(ours["CapPrm"], 16)
    return bool(has_more_capabilities) or os.stat(procfs.path(f"{pid}/mem")).st_uid != os.getuid()


def _owner(status: dict[str, str]) -> str:
    others = [uid for uid in map(int, status["Uid"].split()) if uid != os.getuid()]
    if not others:
        return "another group"
    try:
        return f"another user ({pwd.getpwuid(others[0]).pw_name})"
    except KeyError:
        return f"another user ({others[0]})"


def _describe(pid: int) -> str:
    try:
        return f"{procfs.status(pid)['Name']}, pid {pid}"
    except OSError:
        return f"pid {pid}"
