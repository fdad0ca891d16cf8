"""Copies between the GPU and pageable host memory, which no kernel overlaps."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from opprof.advice.gpu_time import gpu_time
from opprof.advice.measures import main_line, share_of_time
from opprof.advice.proposal import Place, Proposal
from opprof.analysis.profile import Profile
from opprof.analysis.spans.index import Track
from opprof.formats import text

_FIXES = {
    "HtoD": (
        "loader = DataLoader(dataset, pin_memory=True)  # or make the tensor with device='cuda'\n"
        "batch = batch.to('cuda', non_blocking=True)"
    ),
    "DtoH": (
        "host = torch.empty(shape, pin_memory=True)  # once, before the loop\n"
        "host.copy_(result, non_blocking=True)  # synchronize before you read it"
    ),
}


def find(profile: Profile) -> Proposal | None:
    if (gpu := gpu_time(profile)) is None:
        return None
    works, events = gpu.activity.gpu.works, gpu.activity.gpu.events.take(gpu.activity.rows)
    is_pageable = np.array([each.kind == "memcpy" and "Pageable" in each.name for each in works])
    is_kernel = np.array([each.kind == "kernel" for each in works])
    copies = events[is_pageable[events["work"]]]
    if not gpu.recur(copies["start_ns"], copies["duration_ns"]):
        return None
    kernels = events[is_kernel[events["work"]]]
    both = events[(is_pageable | is_kernel)[events["work"]]]
    cost_ns = (_covered_ns(both) - _covered_ns(kernels)) * gpu.scale
    work = works[np.bincount(copies["work"], copies["duration_ns"]).argmax()]
    origin = gpu.activity.gpu.origins[np.bincount(copies["origin"], copies["duration_ns"]).argmax()]
    return Proposal(
        evidence=(
            f"Copies {'to' if work.direction == 'DtoH' else 'from'} pageable memory take "
            f"{share_of_time(profile, cost_ns)} of the time with no kernel beside them: "
            f"{len(copies):,} copies of {text.size(copies['bytes'].clip(0).sum())} in all."
        ),
        action="Copy through pinned memory, without blocking.",
        fix=_FIXES.get(work.direction, _FIXES["HtoD"]),
        line=main_line(profile, origin.op_name, "wait"),
        costs_ns={Place("gpu busy", "copies"): cost_ns},
    )


def _covered_ns(events: NDArray[np.void]) -> int:
    if not len(events):
        return 0
    track = Track(events["start_ns"], events["start_ns"] + events["duration_ns"])
    return track.covered_between(int(track.starts_ns[0]), int(track.ends_ns.max()))
