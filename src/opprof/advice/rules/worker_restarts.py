"""A data loader starts new worker processes for each epoch."""

from __future__ import annotations

from opprof.advice.loading import judged_loaders
from opprof.advice.measures import judged, share_of_time
from opprof.advice.proposal import Place, Proposal
from opprof.analysis.profile import Profile
from opprof.formats import text
from opprof.model.loaders import Loader, LoaderWait

_MIN_EPOCHS = 2
_MOST_COPYING = 0.75  # of the time outside the loader; the system's share includes the forks too


def find(profile: Profile) -> Proposal | None:
    loaders = judged_loaders(profile)
    costs_ns = {
        loader: _restarting_ns(loader, wait)
        for loader, wait in loaders.items()
        if loader.workers and not loader.is_persistent and wait.epochs >= _MIN_EPOCHS
    }
    if not costs_ns:
        return None
    worst = max(costs_ns, key=costs_ns.__getitem__)
    wait = loaders[worst]
    action = "Keep the workers from one epoch to the next."
    fix = f"DataLoader(..., num_workers={worst.workers}, persistent_workers=True)"
    if wait.batches <= wait.epochs + 1:
        action = "Make the iterator once, outside the loop."
        fix = "batches = iter(loader)  # then next(batches), not next(iter(loader)), in the loop"
    return Proposal(
        evidence=(
            f"The loader started its {text.plural(worst.workers or 0, 'worker')} "
            f"{wait.epochs:,} times. Starting, the first batch and stopping take "
            f"{text.duration(wait.turnover_ns / wait.epochs)} each time, which is "
            f"{share_of_time(profile, wait.turnover_ns)} of the time."
        ),
        action=action,
        fix=fix,
        line=worst.site,
        costs_ns={Place("input", loader.site): ns for loader, ns in costs_ns.items()}
        | {Place("thread"): min(_copying_pages_ns(profile, wait), costs_ns[worst])},
        changes_results=True,  # workers that stay are not seeded again, and keep their data set
    )


def _copying_pages_ns(profile: Profile, wait: LoaderWait) -> float:
    """After each fork, the loop's first write to every page faults. That is time in the system."""
    wall = judged(profile)
    time = wall.process.thread_times.get(wall.thread)
    if time is None or not time.system_ns or not time.on_cpu_ns:
        return 0
    return max(wall.wall_ns - wait.wait_ns, 0) * min(time.system_ns / time.on_cpu_ns, _MOST_COPYING)


def _restarting_ns(loader: Loader, wait: LoaderWait) -> float:
    """Takes off the loading of each epoch's first batch, which workers that stay must do too."""
    later_batches = wait.batches - wait.epochs
    if later_batches <= 0:
        return wait.turnover_ns
    # The workers load side by side, so a batch takes at least so many times the usual wait.
    batch_ns = (wait.wait_ns - wait.turnover_ns) / later_batches * (loader.workers or 1)
    return max(wait.turnover_ns - wait.epochs * batch_ns, 0)
