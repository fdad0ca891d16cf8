"""How each framework's thread count is set."""

from __future__ import annotations

import textwrap
from collections import Counter

from opprof.advice.measures import judged
from opprof.advice.proposal import as_export
from opprof.analysis.advice import Setting
from opprof.analysis.profile import Profile
from opprof.analysis.verdict.op_time import rows_of
from opprof.model.environment import Environment

_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_CALLS = {
    "torch": "torch.set_num_threads({})",
    "paddle": "paddle.base.core.set_num_threads({0})\n"
    "config.set_cpu_math_library_num_threads({0})  # with paddle.inference",
    "numpy": "threadpoolctl.threadpool_limits({})",
    "onnxruntime": "options.intra_op_num_threads = {}  # options = onnxruntime.SessionOptions()",
}


def main_framework(profile: Profile) -> str | None:
    """Returns the framework with most of the judged thread's time, if it has a pool of threads."""
    wall = judged(profile)
    times_ns: Counter[str] = Counter()
    for key, totals in rows_of(wall.process, wall.thread).items():
        times_ns[key.op.framework] += totals.self_ns
    framework = max(times_ns, key=times_ns.__getitem__, default=None)
    return framework if framework in _CALLS else None


def variable_behind(environment: Environment, framework: str) -> str | None:
    """Returns the assignment that explains the framework's count, such as "OMP_NUM_THREADS=1"."""
    count, variables = environment.thread_counts.get(framework), environment.variables or {}
    return next(
        (f"{name}={count}" for name in _VARIABLES if variables.get(name) == str(count)), None
    )


def count_settings(framework: str, *counts: int) -> tuple[Setting, ...]:
    """Returns a setting for each count. ONNX Runtime reads no variable, and so gets none."""
    if framework == "onnxruntime":
        return ()
    return tuple(dict.fromkeys(_VARIABLES, str(count)) for count in dict.fromkeys(counts))


def count_fix(framework: str, count: int) -> str:
    call = _CALLS[framework].format(count)
    if not (settings := count_settings(framework, count)):
        return call
    comment = f"If the program sets the count itself, that wins. Then change it there:\n{call}"
    return f"{as_export(settings[0])}\n{textwrap.indent(comment, '# ')}"
