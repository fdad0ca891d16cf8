"""The job's pools have more threads than it has CPUs, so each kernel waits for its slowest part."""

from __future__ import annotations

from opprof.advice.measures import judged
from opprof.advice.proposal import Place, Proposal, as_export
from opprof.advice.threads import count_fix, count_settings, main_framework
from opprof.analysis.profile import Profile
from opprof.analysis.verdict.between_ops import throttled_share
from opprof.analysis.verdict.op_time import rows_of
from opprof.analysis.verdict.wall_time import WallTime, scheduling_of
from opprof.formats import text
from opprof.model.process import Process

_MIN_THREADS_PER_CPU = 1.25
_MIN_POOL_THREADS = 0.5  # with fewer, it is the program's own threads or processes that compete
_MIN_SPIN_FACTOR = 3
_MIN_THROTTLED_SHARE = 0.05
# In a call with more CPU time the threads just take turns, which costs little.
_MAX_SHORT_CALL_NS = 10_000_000
_MAX_SLEEP_OF_A_SPINNER = 0.05
_TIME_SLICE_NS = 1_000_000  # a longer call may have spun while another of its threads had no CPU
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
    if wanted >= cpus * _MIN_THREADS_PER_CPU:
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
        costs_ns={Place("thread"): _most_saved_ns(wall)},
        settings=settings,
    )


def _describe_caller(wall: WallTime) -> str:
    assert wall.scheduling is not None
    on_cpu = text.percent(wall.scheduling.on_cpu, 0)
    sentence = f"The thread that calls the ops is on one for {on_cpu} of the time"
    if (throttled := throttled_share(wall)) >= _MIN_THROTTLED_SHARE:
        sentence += f", and throttled for {text.percent(throttled, 0)}"
    return f"{sentence}."


def _mostly_spins(wall: WallTime) -> bool:
    """Whether the ops use far more CPU time than their typical calls take.

    Busy neighbours alone make a call longer, but do not make it use more of a CPU.
    """
    assert wall.scheduling is not None
    rows = rows_of(wall.process, wall.thread).values()
    typical_ns = sum(totals.whole.calls * (totals.percentile(50) or 0) for totals in rows)
    on_cpu_ns = sum(totals.self_ns for totals in rows) * wall.scheduling.on_cpu
    return on_cpu_ns > _MIN_SPIN_FACTOR * typical_ns


def _overlap(process: Process, judged_process: Process) -> float:
    """Returns for how much of the judged process's time this one ran on the same machine."""
    if process.host != judged_process.host:
        return 0
    start_ns, end_ns = judged_process.start_ns, judged_process.end_ns
    shared_ns = min(process.end_ns, end_ns) - max(process.start_ns, start_ns)
    return max(shared_ns, 0) / max(end_ns - start_ns, 1)


def _callers(process: Process) -> float:
    """Returns the mean number of threads that were in an op, or awake between ops."""
    busy_ns = 0.0
    for thread, time in process.thread_times.items():
        in_ops_ns = sum(totals.self_ns for totals in rows_of(process, thread).values())
        awake = 1 - (scheduling_of(time).asleep or 0) if time.watched_ns > 0 else 0
        busy_ns += max(in_ops_ns, awake * (time.end_ns - time.start_ns))
    return busy_ns / max(process.end_ns - process.start_ns, 1)


def _most_saved_ns(wall: WallTime) -> float:
    """Spinning looks like work, so the thread's CPU time may be far more than the ops need."""
    assert wall.scheduling is not None
    on_cpu, waiting_for_cpu, asleep = wall.scheduling
    is_spinning = (asleep or 0) < _MAX_SLEEP_OF_A_SPINNER
    saved_ns = wall.share("between_ops") * wall.wall_ns * (waiting_for_cpu or 0)
    for totals in rows_of(wall.process, wall.thread).values():
        fastest_ns = totals.whole.min_ns or 0
        needed_ns: float = totals.self_ns
        if fastest_ns * on_cpu < _MAX_SHORT_CALL_NS:
            needed_ns *= on_cpu
            fastest_ns = min(fastest_ns, _TIME_SLICE_NS) if is_spinning else fastest_ns
        saved_ns += totals.self_ns - min(needed_ns, totals.whole.calls * fastest_ns)
    return saved_ns
