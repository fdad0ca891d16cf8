"""Large kernels run on a few threads, while other cores have nothing to do."""

from __future__ import annotations

import re

from opprof.advice.measures import judged, share_of_time
from opprof.advice.proposal import Place, Proposal
from opprof.advice.threads import count_fix, count_settings, main_framework, variable_behind
from opprof.analysis.profile import Profile
from opprof.analysis.verdict.op_time import rows_of
from opprof.formats import text
from opprof.model.totals import Totals, combined_by_key

# These gain from more threads in every framework. Others may be bound by memory, or serial.
_SCALING_OP = re.compile(r"mm|matmul|linear|conv|attention|\bdot\b|\bfc\b", re.IGNORECASE)
_MIN_SCALING_CALL_NS = 300_000
_MIN_SCALING_SHARE = 0.3
_MIN_SHARED_CALL_NS = 20_000  # no framework divides less work among threads
_MIN_FACTOR = 1.5
_IDLE_MARGIN = 0.3  # a core that does a little else, such as running opprof, still counts as free


def find(profile: Profile) -> Proposal | None:
    wall, framework = judged(profile), main_framework(profile)
    environment, use = wall.process.environment, wall.process.cpu_use
    if framework is None or wall.process.gpu or not environment.usable_cpus or not use.watched_ns:
        return None
    # ONNX Runtime does not tell its count, but its threads spin, and so are all seen to be busy.
    count = environment.thread_counts.get(framework) or max(round(use.cpus_wanted), 1)
    # The second hardware thread of a core adds little to a matrix product.
    cpus = min(environment.usable_cpus, environment.cores or 0)
    ranks = sum(
        each.rank is not None and each.host == wall.process.host for each in profile.processes
    )
    more = int(min(cpus / max(ranks, 1), count + use.cpus_idle + _IDLE_MARGIN))
    if more < count * _MIN_FACTOR:
        return None
    rows = rows_of(wall.process, wall.thread).items()
    ops = combined_by_key((key.op, each) for key, each in rows if key.op.framework == framework)
    scaling = {
        op: totals.self_ns
        for op, totals in ops.items()
        if _SCALING_OP.search(op.name) and _takes(totals, _MIN_SCALING_CALL_NS)
    }
    if sum(scaling.values()) < wall.wall_ns * _MIN_SCALING_SHARE:
        return None
    # NumPy has threads only in its linear algebra.
    shared = [op for op in ops if _takes(ops[op], _MIN_SHARED_CALL_NS)]
    shared = list(scaling) if framework == "numpy" else shared
    variable = variable_behind(environment, framework)
    return Proposal(
        evidence=(
            f"Large kernels such as {max(scaling, key=scaling.__getitem__).name} take "
            f"{share_of_time(profile, sum(scaling.values()))} of the time on "
            f"{text.plural(count, 'thread')}{f' ({variable})' if variable else ''}, while "
            f"{use.cpus_idle:.1f} of {environment.affinity} CPUs are idle."
        ),
        action=f"Use {more} threads for each kernel.",
        fix=count_fix(framework, more),
        costs_ns={Place(op): ops[op].self_ns * (1 - count / more) for op in shared},
        settings=count_settings(framework, more, max(more // 2, count + 1)),
    )


def _takes(totals: Totals, ns: int) -> bool:
    return totals.self_ns >= totals.whole.calls * ns
