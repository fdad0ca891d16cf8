"""The rules. Each looks for one mistake in a profile, and returns its worst case or None."""

from __future__ import annotations

from collections.abc import Callable

from opprof.advice.proposal import Proposal
from opprof.advice.rules import (
    allocator_churn,
    autograd_in_inference,
    denormals,
    element_loop,
    gc_pauses,
    gil_contention,
    gpu_sync,
    growing_concat,
    input_stall,
    launch_bound,
    looping_optimizer,
    memory_growth,
    not_jitted,
    page_faults,
    pageable_copy,
    recompiles,
    repeated_infershape,
    slow_dtype,
    tensor_cores_unused,
    threads_oversubscribed,
    threads_unused,
    worker_restarts,
)
from opprof.analysis.profile import Profile

# Where two rules claim the same time the earlier one gets it, so causes come before symptoms.
RULES: dict[str, Callable[[Profile], Proposal | None]] = {
    "memory-growth": memory_growth.find,
    # Causes that slow down everything else
    "threads-oversubscribed": threads_oversubscribed.find,
    # Time between ops
    "recompiles": recompiles.find,
    "worker-restarts": worker_restarts.find,
    "input-stall": input_stall.find,
    "gil-contention": gil_contention.find,
    "gc-pauses": gc_pauses.find,
    # Slow ops
    "denormals": denormals.find,
    "slow-dtype": slow_dtype.find,
    "growing-concat": growing_concat.find,
    "repeated-infershape": repeated_infershape.find,
    # Too many ops
    "looping-optimizer": looping_optimizer.find,
    "not-jitted": not_jitted.find,
    "element-loop": element_loop.find,
    "autograd-in-inference": autograd_in_inference.find,
    # Settings, for the time that no mistake in the code explains
    "page-faults": page_faults.find,
    "threads-unused": threads_unused.find,
    # The GPU
    "allocator-churn": allocator_churn.find,
    "pageable-copy": pageable_copy.find,
    "gpu-sync": gpu_sync.find,
    "launch-bound": launch_bound.find,
    "tensor-cores-unused": tensor_cores_unused.find,
}
