"""What the rules about data loaders measure."""

from __future__ import annotations

from opprof.advice.measures import judged, judged_process
from opprof.analysis.profile import Profile
from opprof.model.loaders import Loaders
from opprof.model.process import Process


def judged_loaders(profile: Profile) -> Loaders:
    thread = judged(profile).thread
    loaders = judged_process(profile).loaders
    return {loader: wait for loader, wait in loaders.items() if loader.thread == thread}


def worker_processes(profile: Profile) -> list[Process]:
    """Returns the processes that ran ops beside the judged one, and have no loop of their own."""
    main = judged_process(profile)
    return [
        process
        for process in profile.steady.processes
        if process.id != main.id and (process.host, process.rank) == (main.host, main.rank)
        if process.ops and not process.loaders
    ]


def cpus_for_each_loop(profile: Profile) -> float | None:
    """Divides the machine's usable CPUs among the ranks on it. None is for not known."""
    main = judged_process(profile)
    if (cpus := main.environment.usable_cpus) is None:
        return None
    ranks = {each.rank for each in profile.processes if each.host == main.host and each.loaders}
    return cpus / max(len(ranks), 1)
