"""Budgets file descriptors: each process takes a few, and opprof needs some itself."""

import resource

from opprof import log

SHORTAGE = "opprof has too many open files (raise `ulimit -n`)"

_FOR_EACH_PROCESS = 3  # two mappings and the lease
_RESERVE = 256


def make_room_for(processes: int) -> bool:
    """Raises opprof's own limit if need be. The program has started by now, and keeps its own."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if not _fit(processes, soft):
        with log.suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
            soft = hard
    return _fit(processes, soft)


def _fit(processes: int, limit: int) -> bool:
    return processes * _FOR_EACH_PROCESS <= limit - min(_RESERVE, limit // 2)
