"""Reads what --memory has counted."""

from __future__ import annotations

from opprof.model.tensor_memory import TensorMemory
from opprof.sampler.segment import Segment


def read_tensor_memory(segment: Segment) -> TensorMemory | None:
    return None
