"""Finds a thread that waits for a DataLoader's batch which no worker is making."""

from __future__ import annotations

from collections.abc import Sequence

from opprof.analysis.hangs.parties import CERTAIN_NS, Hang, Party, Stalled
from opprof.analysis.stacks.files import is_standard
from opprof.model.process import Process
from opprof.model.stalls import Child, StalledThread

_LOADER_FILE = "torch/utils/data/dataloader.py"
_WORKER_FILE = "torch/utils/data/_utils/worker.py"
_WORKER_NAME = "pt_data_worker"


def loader_hang(stalled: Stalled, processes: Sequence[Process]) -> Hang | None:
    stall = stalled.stall
    thread = next(filter(_waits_for_batch, stall.threads), None)
    if thread is None or stall.are_children_busy or stall.length_ns < CERTAIN_NS:
        return None
    known = {each.pid: each for each in processes if each.host == stalled.process.host}
    workers = [each for each in stall.children if each.name == _WORKER_NAME]
    lost = [each for each in workers if each.state != "alive"]
    alive = [known.get(each.pid) for each in workers if each.state == "alive"]
    idle = [each for each in alive if each and _is_idle(each)]
    if not workers or len(idle) < len(alive):
        return None
    party = stalled.party(thread)._replace(waited_ns=stalled.until_ns - stall.start_ns)
    awaited = [_lost_party(each, stalled.process) for each in lost]
    return Hang("loader-stuck", [stalled.process, *idle], [party], awaited)


def _waits_for_batch(thread: StalledThread) -> bool:
    return any(
        each.path.endswith(_LOADER_FILE) and each.function.endswith("_try_get_data")
        for each in thread.frames
    )


def _is_idle(worker: Process) -> bool:
    """Returns whether a worker has long been waiting for its next task."""
    stall = worker.stall
    if stall is None or stall.length_ns < CERTAIN_NS or (thread := stall.main_thread) is None:
        return False
    outside = [each for each in thread.frames if not is_standard(each.path)]
    return bool(outside) and outside[-1].path.endswith(_WORKER_FILE)


def _lost_party(child: Child, parent: Process) -> Party:
    if child.state == "stopped":
        return Party(child.pid, parent.host, wait="stopped")
    return Party(child.pid, parent.host, wait="ended", exit_code=child.exit_code)
