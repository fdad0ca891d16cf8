"""The GPU finishes its kernels faster than the program can launch them."""

from __future__ import annotations

import numpy as np

from opprof.advice.gpu_time import gpu_time
from opprof.advice.measures import main_line, share_of_time
from opprof.advice.proposal import Place, Proposal
from opprof.analysis.gpu.activity import SHORT_GAP_NS
from opprof.analysis.profile import Profile
from opprof.analysis.spans.nesting import NONE
from opprof.formats import text

_MIN_LATE_LAUNCHES = 20


def find(profile: Profile) -> Proposal | None:
    if (gpu := gpu_time(profile)) is None:
        return None
    enders = gpu.activity.gap_enders
    events = gpu.activity.gpu.events.take(enders)
    # Work that was launched before its gap began waited for something other than the program.
    is_late = (enders != NONE) & (events["launch_ns"] >= gpu.gaps.starts_ns)
    is_late &= (gpu.gap_lengths_ns < SHORT_GAP_NS) & (gpu.wait_before_gap == NONE)
    late, gaps_ns = events[is_late], gpu.free_lengths_ns[is_late]
    if len(late) < _MIN_LATE_LAUNCHES:
        return None
    cost_ns = int(gaps_ns.sum()) * gpu.scale
    origin = gpu.activity.gpu.origins[np.bincount(late["origin"], gaps_ns).argmax()]
    return Proposal(
        evidence=(
            f"The GPU is idle for {share_of_time(profile, cost_ns)} of the time in {len(late):,} "
            f"short gaps, each before work that had not been launched yet. The typical gap is "
            f"{text.duration(float(np.median(gaps_ns)))}, and the work after it takes "
            f"{text.duration(float(np.median(late['duration_ns'])))}."
        ),
        action="Launch less often, with CUDA graphs or larger batches.",
        fix="model = torch.compile(model, mode='reduce-overhead')  # uses CUDA graphs",
        line=main_line(profile, origin.op_name),
        costs_ns={Place("gpu idle", "launches"): cost_ns},
    )
