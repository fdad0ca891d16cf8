"""The job's pools have more threads than it has CPUs, so each kernel waits for its slowest part."""

from __future__ import annotations

from collections import Counter

from opprof.advice.measures import judged, with_cold_caches
from opprof.advice.proposal import Place, Proposal, as_export
from opprof.advice.rows import judged_ops, judged_shares, rows_by
from opprof.advice.threads import count_fix, count_settings, main_framework
from opprof.analysis.profile import Profile
from opprof.analysis.verdict.between_ops import throttled_share
from opprof.analysis.verdict.op_time import rows_of
from opprof.analysis.verdict.wall_time import WallTime, scheduling_of
from opprof.formats import text
from opprof.model.keys import OpName
from opprof.model.process import Process
from opprof.model.totals import Totals

_MIN_THREADS_PER_CPU = 1.25
_MIN_POOL_THREADS = 0.5  # with fewer, it is the program's own threads or processes that compete
_MIN_SPIN_FACTOR = 3
_MOST_OF_THE_REST = 0.2  # that is reckoned from the fastest calls, which were hardly cold
_MIN_OF_FAIR_WAIT = 0.6
_MIN_THROTTLED_SHARE = 0.05
# In a call with more CPU time the threads just take turns, which costs little.
_MAX_SHORT_CALL_NS = 10_000_000
_MAX_SLEEP_OF_A_SPINNER = 0.05
_TIME_SLICE_NS = 1_000_000  # a longer call may have spun while another of its threads had no CPU
_LEAST_OF_A_SAMPLES_FASTEST = 2 / 3  # among a few calls, even the fastest may have been held up
_PASSIVE = {"OMP_WAIT_POLICY": "PASSIVE", "KMP_BLOCKTIME": "0", "OPENBLAS_THREAD_TIMEOUT": "4"}
_PASSIVE_IN_ONNXRUNTIME = 'options.add_session_config_entry("session.intra_op.allow_spinning", "0")'


def find(profile: Profile) -> Proposal | None:
    wall, framework = judged(profile), main_framework(profile)
    environment = wall.process.environment
    if framework is None or wall.scheduling is None or not (cpus := environment.usable_cpus):
        return None
    weighted = [(each, _overlap(each, wall.process)) for each in profile.steady.processes]
    wanted = sum(weight * each.cpu_use.cpus_wanted for each, weight in weighted)
    used = sum(weight * each.cpu_use.cpus_used for each, weight in weighted)
    callers = sum(weight * _callers(each) for each, weight in weighted)
    left = min(used + wall.process.cpu_use.cpus_idle, cpus)  # by other programs
    if wanted - callers < _MIN_POOL_THREADS:
        return None
    is_held_up = _waits_its_turn(wall, wanted, cpus) or _mostly_spins(wall)
    if wanted >= cpus * _MIN_THREADS_PER_CPU and is_held_up:
        supply = f"{'a quota of ' * (cpus != environment.affinity)}{cpus:g} CPU{'s' * (cpus != 1)}"
    elif wanted >= left * _MIN_THREADS_PER_CPU and _mostly_spins(wall):
        supply = f"the {left:.1f} of {cpus:g} CPUs that other programs leave"
    else:
        return None
    fitting = max(int(min(cpus, round(left)) / max(round(callers), 1)), 1)
    count = environment.thread_counts.get(framework)
    if count is None or count > fitting:
        action = f"Use {text.plural(fitting, 'thread')} for each kernel."
        fix, settings = count_fix(framework, fitting), count_settings(framework, fitting)
        if framework == "onnxruntime":
            fix += f"\n{_PASSIVE_IN_ONNXRUNTIME}  # if several sessions take turns"
        else:
            settings += (_PASSIVE,)
    else:  # this pool fits, so it is another library's that spins meanwhile
        action, fix, settings = "Let idle threads sleep.", as_export(_PASSIVE), (_PASSIVE,)
    processes = sum(weight * each.cpu_use.cpus_wanted > 0.5 for each, weight in weighted)
    owners = f" of {processes} processes" if processes > 1 else ""
    return Proposal(
        evidence=(
            f"On average {wanted:.1f} threads{owners} compete for {supply}. "
            + _describe_caller(wall)
            + (f" {framework} uses {text.plural(count, 'thread')}." if count else "")
        ),
        action=action,
        fix=fix,
        costs_ns=with_cold_caches(
            profile, {Place("thread"): _most_saved_ns(profile)}, _MOST_OF_THE_REST
        ),
        settings=settings,
    )


def _describe_caller(wall: WallTime) -> str:
    assert wall.scheduling is not None
    on_cpu = text.percent(wall.scheduling.on_cpu, 0)
    sentence = f"The thread that calls the ops is on one for {on_cpu} of the time"
    if (throttled := throttled_share(wall)) >= _MIN_THROTTLED_SHARE:
        sentence += f", and throttled for {text.percent(throttled, 0)}"
    return f"{sentence}."


def _waits_its_turn(wall: WallTime, wanted: float, cpus: float) -> bool:
    """Whether the thread waits for a CPU about as much as it would among so many equals.

    Threads that only yield, as those of Hugging Face's tokenizers do, are ready but take nothing.
    """
    assert wall.scheduling is not None
    waiting = max(wall.scheduling.waiting_for_cpu or 0, throttled_share(wall))
    return waiting >= _MIN_OF_FAIR_WAIT * (1 - cpus / wanted) * (waiting + wall.scheduling.on_cpu)


def _mostly_spins(wall: WallTime) -> bool:
    """Whether the ops use far more CPU time than their typical calls take.

    Busy neighbours alone make a call longer, but do not make it use more of a CPU.
    """
    assert wall.scheduling is not None
    rows = rows_of(wall.process, wall.thread).values()
    typical_ns = sum(totals.whole.calls * (totals.percentile(50) or 0) for totals in rows)
    on_cpu_ns = sum(totals.self_ns for totals in rows) * wall.scheduling.on_cpu
    return on_cpu_ns > _MIN_SPIN_FACTOR * typical_ns


def _active_span(process: Process) -> tuple[int, int]:
    """Returns the times of the first and the last op. A process's own end includes its exit."""
    times = process.thread_times.values()
    start_ns = min((time.start_ns for time in times), default=process.start_ns)
    return start_ns, max((time.end_ns for time in times), default=process.end_ns)


def _overlap(process: Process, judged_process: Process) -> float:
    """Returns for how much of the judged process's time this one ran on the same machine."""
    if process.host != judged_process.host:
        return 0
    start_ns, end_ns = _active_span(judged_process)
    own_start_ns, own_end_ns = _active_span(process)
    shared_ns = min(own_end_ns, end_ns) - max(own_start_ns, start_ns)
    return max(shared_ns, 0) / max(end_ns - start_ns, 1)


def _callers(process: Process) -> float:
    """Returns the mean number of threads that were in an op, or awake between ops."""
    busy_ns = 0.0
    for thread, time in process.thread_times.items():
        in_ops_ns = sum(totals.self_ns for totals in rows_of(process, thread).values())
        awake = 1 - (scheduling_of(time).asleep or 0) if time.watched_ns > 0 else 0
        busy_ns += max(in_ops_ns, awake * (time.end_ns - time.start_ns))
    start_ns, end_ns = _active_span(process)
    return busy_ns / max(end_ns - start_ns, 1)


def _most_saved_ns(profile: Profile) -> float:
    """Spinning looks like work, so the thread's CPU time may be far more than the ops need."""
    wall = judged(profile)
    assert wall.scheduling is not None
    on_cpu, waiting_for_cpu, asleep = wall.scheduling
    is_spinning = (asleep or 0) < _MAX_SLEEP_OF_A_SPINNER
    saved_ns = wall.share("between_ops") * wall.wall_ns * (waiting_for_cpu or 0)

    def needed_ns(totals: Totals) -> float:
        fastest_ns = totals.whole.min_ns or 0
        if fastest_ns * on_cpu >= _MAX_SHORT_CALL_NS:
            return min(totals.self_ns, totals.whole.calls * fastest_ns)
        fastest_ns = min(fastest_ns, _TIME_SLICE_NS) if is_spinning else fastest_ns
        return min(totals.self_ns * on_cpu, totals.whole.calls * fastest_ns)

    # An op's fastest call says little about its larger ones, so like is compared with like.
    shares = judged_shares(profile)
    by_kind_ns = {by: Counter[OpName]() for by in ("shape", "layer")}
    for by, sums_ns in by_kind_ns.items():
        for row in rows_by(profile, by):
            sums_ns[row.op] += round(needed_ns(row.totals) * shares.get(row.op, 0))
    for op, totals in judged_ops(profile).items():
        alike_ns = max(sums_ns[op] for sums_ns in by_kind_ns.values())
        least_ns = max(needed_ns(totals), alike_ns * _LEAST_OF_A_SAMPLES_FASTEST)
        saved_ns += max(totals.self_ns - least_ns, 0)
    return saved_ns
