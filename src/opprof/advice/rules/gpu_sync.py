"""The program waits until the GPU has no work left, and the GPU then waits for the program."""

from __future__ import annotations

import numpy as np

from opprof.advice.gpu_time import gpu_time
from opprof.advice.measures import main_line, share_of_time
from opprof.advice.proposal import Place, Proposal
from opprof.analysis.profile import Profile
from opprof.analysis.spans.nesting import NONE
from opprof.formats import text

_COPYING_OPS = ("aten::to", "aten::_to_copy", "aten::copy_")
_COPY_FIX = (
    "batch = batch.to('cuda', non_blocking=True)  # from pinned memory\n"
    "results.append(output)  # and one torch.cat(results).cpu() after the loop"
)
_READ_FIX = (
    "total += loss.detach()  # not loss.item(), print(loss) or `if tensor:`\n"
    "total.item()  # once, after the loop"
)


def find(profile: Profile) -> Proposal | None:
    if (gpu := gpu_time(profile)) is None:
        return None
    follows_a_wait = gpu.wait_before_gap != NONE
    indexes = gpu.wait_before_gap[follows_a_wait]
    gaps_ns = gpu.free_lengths_ns[follows_a_wait]
    if not gpu.recur(gpu.gaps.starts_ns[follows_a_wait], gaps_ns):
        return None
    waits = gpu.waits.events.take(np.unique(indexes))
    # Without a wait, the program runs ahead by as long as the GPU worked meanwhile, and no more.
    edges_ns = np.stack([waits["start_ns"], waits["start_ns"] + waits["duration_ns"]], axis=1)
    head_start_ns = int(gpu.activity.busy.covered(edges_ns.ravel())[::2].sum())
    cost_ns = min(int(gaps_ns.sum()), head_start_ns) * gpu.scale
    op = gpu.main_op(gpu.waits.events.take(indexes), gaps_ns)
    return Proposal(
        evidence=(
            f"The GPU ran out of work during {text.plural(len(waits), 'wait')} for it, mostly "
            f"{f'in {op.name}' if op else 'outside any op'}. The gaps after them that queued work "
            f"could fill are {share_of_time(profile, cost_ns)} of the time."
        ),
        action="Do not wait for the GPU in the loop.",
        fix=_COPY_FIX if op and op.name in _COPYING_OPS else _READ_FIX,
        line=main_line(profile, op, "wait"),
        costs_ns={Place("gpu idle", "waits"): cost_ns},
    )
