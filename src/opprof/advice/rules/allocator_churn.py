"""GPU memory goes back to the driver and is allocated again, step after step."""

from __future__ import annotations

import numpy as np

from opprof.advice.gpu_time import gpu_time
from opprof.advice.measures import main_line, share_of_time
from opprof.advice.proposal import Place, Proposal
from opprof.analysis.profile import Profile
from opprof.formats import text


def find(profile: Profile) -> Proposal | None:
    if (gpu := gpu_time(profile)) is None:
        return None
    calls = gpu.allocations.events
    is_free = np.array(["Free" in label.name for label in gpu.timeline.labels], bool)
    frees, allocations = calls[is_free[calls["label"]]], calls[~is_free[calls["label"]]]
    # A cache that only grows is warming up.
    if not all(gpu.recur(each["start_ns"], each["duration_ns"]) for each in (frees, allocations)):
        return None
    cost_ns = int((gpu.gap_lengths_ns - gpu.free_lengths_ns).sum()) * gpu.scale
    op = gpu.main_op(allocations, allocations["duration_ns"])
    return Proposal(
        evidence=(
            f"The GPU is idle for {share_of_time(profile, cost_ns)} of the time during "
            f"{text.plural(len(allocations), 'allocation')} from the driver and "
            f"{text.plural(len(frees), 'free')}."
            + (f" Most of the allocating is in {op.name}." if op else "")
        ),
        action="Let the framework keep its cache of GPU memory.",
        fix=(
            "# Remove torch.cuda.empty_cache() from the loop. If there is none:\n"
            "export PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True"
        ),
        line=main_line(profile, op),
        costs_ns={Place("gpu idle", "allocations"): cost_ns},
    )
