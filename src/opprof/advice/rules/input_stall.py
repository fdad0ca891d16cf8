"""The loop waits for its data loader."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

from opprof.advice.loading import cpus_for_each_loop, judged_loaders, worker_processes
from opprof.advice.measures import judged, judged_process, share_of_time, wall_ns, with_cold_caches
from opprof.advice.proposal import Place, Proposal
from opprof.analysis.op_table import op_stats
from opprof.analysis.profile import Profile
from opprof.analysis.ranks import LOADER_RANGE
from opprof.formats import text
from opprof.model.keys import OpName
from opprof.model.loaders import Loader, LoaderWait
from opprof.model.process import Process
from opprof.model.totals import Totals, combined_by_key

_MIN_BATCHES = 4
# Taking a batch over from a worker costs up to about 1 ms, so a shorter wait gains nothing.
_MIN_BATCH_NS = 2_000_000
# Where kernels use every core, workers take cores from them, and a small wait is not worth that.
_MIN_SHARE_WITH_NO_SPARE_CORE = 0.2
_MIN_BUSY_SHARE = 0.6  # of a worker's time, for it to count as computing rather than waiting
_MIN_SHARE_OF_TRANSFORM = 0.3
_MOST_WORKERS = 16
# A sample that takes longer than this is not merely picked out of a tensor.
_MAX_PICKING_NS = 15_000
_MIN_SAMPLES_PER_BATCH = 16


def find(profile: Profile) -> Proposal | None:
    waits = {
        loader: _usual_wait(loader, wait)
        for loader, wait in judged_loaders(profile).items()
        if wait.batches >= _MIN_BATCHES
    }
    if not waits:
        return None
    loader = max(waits, key=lambda each: waits[each].wait_ns)
    wait = waits[loader]
    if loader.workers == 0 and _only_picks_rows(profile, wait):
        return _slice_batches(profile, loader, wait)
    if wait.wait_ns < _MIN_BATCH_NS * wait.batches or not wait.batches:
        return None
    if loader.workers == 0:
        return _use_workers(profile, loader, wait)
    # On a busy machine, taking a batch over is slow however many workers there are.
    if wait.wait_ns < _waiting_for_cpu(profile) * wall_ns(profile):
        return None
    return _relieve_workers(profile, loader, wait)


def _usual_wait(loader: Loader, wait: LoaderWait) -> LoaderWait:
    """Leaves out the starting and stopping of workers, which more of them would make worse."""
    if not loader.workers or loader.is_persistent:
        return wait
    later_batches = wait.batches - wait.epochs
    later_ns = wait.wait_ns - wait.turnover_ns
    if later_batches <= 0:
        return LoaderWait()
    # Each epoch's first batch had to be loaded too, by one worker alone.
    first_ns = min(wait.epochs * loader.workers * later_ns // later_batches, wait.turnover_ns)
    return LoaderWait(wait.batches, later_ns + first_ns)


def _waiting(profile: Profile, wait: LoaderWait) -> str:
    return (
        f"The loop waits {text.duration(wait.wait_ns / wait.batches)} for each batch, "
        f"{share_of_time(profile, wait.wait_ns)} of the time"
    )


def _waiting_for_cpu(profile: Profile) -> float:
    scheduling = judged(profile).scheduling
    return (scheduling.waiting_for_cpu or 0) if scheduling else 0


def _ops_in_loader(profile: Profile) -> dict[OpName, Totals]:
    thread = judged(profile).thread
    return combined_by_key(
        (key.op, totals)
        for key, totals in judged_process(profile).ops.items()
        if key.thread == thread and (key.range or "").startswith(LOADER_RANGE)
    )


def _only_picks_rows(profile: Profile, wait: LoaderWait) -> bool:
    picking = _ops_in_loader(profile).get(OpName("aten::select", "torch"))
    picks = picking.whole.calls if picking else 0
    # On a busy machine, part of the wait is for a CPU.
    own_ns = wait.wait_ns * (1 - _waiting_for_cpu(profile))
    return picks >= _MIN_SAMPLES_PER_BATCH * wait.batches and own_ns < _MAX_PICKING_NS * picks


def _slice_batches(profile: Profile, loader: Loader, wait: LoaderWait) -> Proposal:
    # This is a loop over elements too, so the time is claimed where that rule would look for it.
    ops = _ops_in_loader(profile)
    costs_ns = {Place(op, loader.site): totals.self_ns for op, totals in ops.items()}
    costs_ns[Place("python", loader.site)] = wait.wait_ns - sum(costs_ns.values())
    return Proposal(
        evidence=f"{_waiting(profile, wait)}, while the loader picks rows of tensors one by one.",
        action="Index the tensors with a whole batch at once.",
        fix=(
            "for rows in torch.randperm(len(inputs)).split(batch_size):\n"
            "    batch = inputs[rows], labels[rows]"
        ),
        line=loader.site,
        costs_ns=with_cold_caches(profile, costs_ns),
        changes_results=True,  # the samples come in another order
    )


def _use_workers(profile: Profile, loader: Loader, wait: LoaderWait) -> Proposal | None:
    wall, cpus = judged(profile), cpus_for_each_loop(profile)
    saved_ns, workers = float(wait.wait_ns), _enough_workers(profile, wait, 1)
    asleep_ns = (wall.scheduling.asleep or 0) * wall.wall_ns if wall.scheduling else 0
    if cpus is not None and wall.scheduling and asleep_ns < wait.wait_ns / 2:
        # The loading is computation, which workers can only spread over the CPUs.
        saved_ns = min(saved_ns, wall.wall_ns * (1 - wall.scheduling.on_cpu / max(cpus, 1)))
        workers = min(workers, max(int(cpus), 1))
        threads = max(wall.process.environment.thread_counts.values(), default=1)
        has_spare_core = wall.process.gpu is not None or threads < cpus
        is_small = wait.wait_ns < _MIN_SHARE_WITH_NO_SPARE_CORE * wall.wall_ns
        if cpus <= 1 or (is_small and not has_spare_core):
            return None
    return Proposal(
        evidence=f"{_waiting(profile, wait)}, because it loads the data itself.",
        action="Load the data in worker processes.",
        fix=f"DataLoader(..., num_workers={workers}, persistent_workers=True)",
        line=loader.site,
        costs_ns={Place("input", loader.site): saved_ns},
        changes_results=True,  # each worker has random numbers of its own
    )


def _relieve_workers(profile: Profile, loader: Loader, wait: LoaderWait) -> Proposal:
    processes, cpus = worker_processes(profile), cpus_for_each_loop(profile)
    costs_ns = {Place("input", loader.site): float(wait.wait_ns)}
    are_computing = _busy_share(processes) >= _MIN_BUSY_SHARE
    whose = text.plural(loader.workers, "worker") if loader.workers else "workers"
    if are_computing and cpus is not None and (loader.workers or 0) >= cpus:
        line, transform = _slowest_transform(processes)
        return Proposal(
            evidence=f"{_waiting(profile, wait)}, and its {whose} use every CPU.{transform}",
            action="Do less for each sample, or do it once and store the result.",
            fix="samples = [transform(each) for each in samples]  # once, before the training",
            line=line or loader.site,
            costs_ns=costs_ns,
        )
    count = "..."
    if loader.workers:
        wanted = _enough_workers(profile, wait, loader.workers)
        count = str(min(wanted, math.ceil(cpus)) if are_computing and cpus else wanted)
    return Proposal(
        evidence=f"{_waiting(profile, wait)}, because its {whose} cannot keep up.",
        action="Use more workers.",
        fix=f"DataLoader(..., num_workers={count}, persistent_workers=True)",
        line=loader.site,
        costs_ns=costs_ns,
        changes_results=True,
    )


def _enough_workers(profile: Profile, wait: LoaderWait, present: int) -> int:
    """Returns how many would load a batch in the time that the rest of a step takes."""
    rest_ns = max(wall_ns(profile) - wait.wait_ns, 1)
    return min(math.ceil(present * wall_ns(profile) / rest_ns), max(_MOST_WORKERS, 2 * present))


def _awake_ns(processes: Sequence[Process]) -> int:
    times = (time for process in processes for time in process.thread_times.values())
    return sum(time.on_cpu_ns + (time.runnable_ns or 0) for time in times)


def _busy_share(processes: Sequence[Process]) -> float:
    times = (time for process in processes for time in process.thread_times.values())
    return _awake_ns(processes) / max(sum(time.watched_ns for time in times), 1)


def _slowest_transform(processes: Sequence[Process]) -> tuple[str | None, str]:
    """Returns the workers' costliest line and a sentence about it, if one stands out."""
    rows = [row for row in op_stats(processes, "line") if ":" in str(row.group)]
    by_line: Counter[str] = Counter()
    for row in rows:
        by_line[str(row.group)] += row.self_ns
    times = (time for process in processes for time in process.thread_times.values())
    all_ns = max(sum(time.end_ns - time.start_ns for time in times), by_line.total(), 1)
    for line, ns in by_line.most_common(1):
        if ns >= _MIN_SHARE_OF_TRANSFORM * all_ns:
            op = max((row for row in rows if row.group == line), key=lambda row: row.self_ns)
            return (
                line,
                f" They spend {text.percent(op.self_ns / all_ns, 0)} of their time in {op.name}.",
            )
    return None, ""
