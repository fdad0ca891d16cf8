"""XLA's threads on the CPU, which compute while Python goes on, as a GPU does."""

from __future__ import annotations

from opprof.analysis.verdict.executors import is_executor
from opprof.analysis.verdict.op_time import op_time
from opprof.analysis.verdict.wall_time import WallTime


def xla_threads(wall: WallTime) -> set[int]:
    if wall.process.gpu or wall.process.gpu_unobserved:
        return set()
    threads = {key.thread for key in wall.process.ops if key.op.framework == "jax"}
    return {each for each in threads - {wall.own_thread} if is_executor(wall.process, each)}


def least_busy_share(wall: WallTime, prefixes: tuple[str, ...] = ("",)) -> float:
    """Returns the share of the time that the pool's ops of such names would take at the least."""
    if not (pool := xla_threads(wall)):
        return 0
    rows = (
        (key, totals)
        for key, totals in wall.process.ops.items()
        if key.thread in pool and key.op.name.startswith(prefixes)
    )
    at_once = max(wall.process.environment.usable_cpus or len(pool), 1)
    return min(op_time(wall.process, rows).parts["compute"] / at_once / wall.wall_ns, 1)
