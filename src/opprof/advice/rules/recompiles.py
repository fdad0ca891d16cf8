"""A function is compiled again and again, long after start-up."""

from __future__ import annotations

from opprof.advice.measures import judged, judged_profile, share_of_time, with_cold_caches
from opprof.advice.proposal import Place, Proposal
from opprof.analysis.compiles import Compile
from opprof.analysis.profile import Profile
from opprof.analysis.verdict.between_ops import main_cause, time_of
from opprof.formats.text.compiles import describe_function, describe_reason

# Each is an action and its fix.
_DYNAMIC_SHAPES = (
    "Compile for varying sizes, or pad to a few.",
    "model = torch.compile(model, dynamic=True)\n"
    "torch._dynamo.mark_dynamic(x, 0)  # or only for the dimension that varies",
)
_CHANGING_VALUE = (
    "Keep the value that changes out of the compiled function, or make it a tensor.",
    "value = torch.tensor(value)  # a tensor's values are not guarded; a Python value is\n"
    "# Or work it out before the call, or in a function under @torch.compiler.disable.",
)
_JIT_ONCE = (
    "Call jax.jit once, outside the loop.",
    "step = jax.jit(step)  # at the top level; pass what changes as an argument, not in a closure",
)
_PAD = (
    "Pad the input to a few fixed sizes.",
    "x = numpy.pad(x, [(0, -len(x) % 64)] + [(0, 0)] * (x.ndim - 1))  # and mask the padding",
)
_NOT_STATIC = (
    "Do not make an argument static if its value changes.",
    "step = jax.jit(step)  # without that argument in static_argnums or static_argnames",
)
_JIT_CONTROL_FLOW = (
    "Put this in a function that is jitted once, or define its body outside the loop.",
    "step = jax.jit(step)  # at the top level, with the scan, while_loop or cond within it",
)


def times_ns(profile: Profile) -> dict[Compile, int]:
    """Returns the time in which the steady state compiled each function again."""
    pauses_ns = time_of(judged(profile)).pauses_ns
    # The first compile of a function is start-up, wherever in the run it comes.
    repeated = [each for each in judged_profile(profile).compiles if each.reasons]
    return {
        function: min(
            sum(ns for cause, ns in pauses_ns.items() if cause.name in _pause_names(function)),
            function.total_ns,
        )
        for function in repeated
    }


def find(profile: Profile) -> Proposal | None:
    wall, costs_ns = judged(profile), times_ns(profile)
    if not any(costs_ns.values()):
        return None
    function = _first_part(max(costs_ns, key=costs_ns.__getitem__), costs_ns)
    all_ns = time_of(wall).paused_ns("compile") or 0
    cost_ns = min(sum(costs_ns.values()), all_ns)
    # Without the recompiles, the first compiles among them would be start-up.
    saved_ns = {Place("compile"): all_ns if 2 * cost_ns > all_ns else cost_ns}
    evidence = (
        f"Compiling again takes {share_of_time(profile, cost_ns)} of the time. "
        f"{describe_function(function)} was compiled {function.count:,} times"
    )
    if function.eager:
        evidence += ", and now runs in eager mode"
    action, fix = _remedy(function)
    return Proposal(
        evidence=f"{evidence}. {describe_reason(function, function.reasons[-1]).rstrip('.')}.",
        action=action,
        fix=fix,
        line=main_cause(wall, "compile", _pause_names(function)[0]).site or None,
        # A call that compiles also takes the framework's slow way before and after that.
        costs_ns=with_cold_caches(profile, saved_ns, most_of_the_rest=1),
    )


def _first_part(function: Compile, costs_ns: dict[Compile, int]) -> Compile:
    """Goes from the rest of a function after a graph break to its start, if both were recompiled.

    The rest is called at the break, but what changes comes in at the call of the start.
    """
    wanted = function.function.partition(" from line ")[0], _file_of(function)
    recompiled = (each for each, ns in costs_ns.items() if ns)
    starts = [each for each in recompiled if (each.function, _file_of(each)) == wanted]
    return max(starts, key=costs_ns.__getitem__, default=function)


def _file_of(function: Compile) -> str:
    return (function.site or "").rpartition(":")[0]


def _pause_names(function: Compile) -> tuple[str, str]:
    return f"compiling {function.function}", f"compiling the gradient of {function.function}"


def _remedy(function: Compile) -> tuple[str, str]:
    reason = function.reasons[-1]
    if function.framework == "torch":
        is_shape = any(word in reason for word in ("size mismatch", "stride mismatch", ".size()"))
        return _DYNAMIC_SHAPES if is_shape else _CHANGING_VALUE
    if "new function" in reason:
        return _JIT_CONTROL_FLOW if "its body" in reason else _JIT_ONCE
    return _NOT_STATIC if reason.startswith("the static") else _PAD
