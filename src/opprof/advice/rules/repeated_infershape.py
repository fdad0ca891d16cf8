"""An op works out its output's shape on every call, though its inputs' shapes never change.

Only the program's own ops are judged, as torch offers no way to skip its shape inference, and the
shapes of Paddle's ops are not recorded.
"""

from __future__ import annotations

from opprof.advice.measures import main_line, share_of_time
from opprof.advice.proposal import Place, Proposal
from opprof.advice.rows import judged_ops, rows_by
from opprof.analysis.profile import Profile
from opprof.formats import text
from opprof.instrument.frameworks import MARKS
from opprof.model.keys import OpName
from opprof.model.totals import Totals

_MIN_INFERENCES = 20
_MIN_SHARE_OF_OP = 0.25
_FIX = (
    "if shapes != self.known_shapes:  # those of the inputs\n"
    "    self.known_shapes, self.output = shapes, self.infer_shape(*inputs)"
)
_DEMO_FIX = "opprof demo --cache-shapes"


def find(profile: Profile) -> Proposal | None:
    ops = judged_ops(profile)
    shapes = {
        op: shape
        for op, totals in ops.items()
        if op.framework == MARKS
        and _keeps_inferring(totals)
        and (shape := _only_shape(profile, op))
    }
    op = max(shapes, key=lambda op: ops[op].phases["infershape"].total_ns, default=None)
    if op is None:
        return None
    inferring = ops[op].phases["infershape"]
    line = main_line(profile, op, "infershape")
    # Most of the time of the phase's own mark is outside the phase, and goes with it.
    marking_ns = min(_other_ns(ops[op]), inferring.total_ns / 4)
    return Proposal(
        evidence=(
            f"{op.name} inferred its shapes {inferring.calls:,} times, and every call that was "
            f"read had the inputs {shapes[op]}. That is "
            f"{text.percent(inferring.total_ns / ops[op].self_ns, 0)} of the op, and "
            f"{share_of_time(profile, inferring.total_ns)} of the time."
        ),
        action=f"Infer the shapes of {op.name} once, and keep them.",
        fix=_DEMO_FIX if "/opprof/demo/" in (line or "") else _FIX,
        line=line,
        costs_ns={Place(op): inferring.total_ns + marking_ns},
    )


def _keeps_inferring(totals: Totals) -> bool:
    inferring = totals.phases.get("infershape")
    return (
        inferring is not None
        and inferring.calls >= max(_MIN_INFERENCES, totals.whole.calls / 2)
        and inferring.total_ns >= _MIN_SHARE_OF_OP * totals.self_ns
    )


def _only_shape(profile: Profile, op: OpName) -> str | None:
    rows = rows_by(profile, "shape", op)
    if len(rows) != 1 or rows[0].size_range is not None:
        return None
    is_known = rows[0].inputs and all(each.sizes is not None for each in rows[0].inputs)
    return str(rows[0].group) if is_known else None


def _other_ns(totals: Totals) -> int:
    return totals.phases["other"].total_ns if "other" in totals.phases else 0
