"""Finds how many collectives a process made before opprof attached to it."""

import sys


def collectives_made() -> int | None:
    """Sums the sequence numbers of the process groups. Returns None if one has no number."""
    c10d = sys.modules.get("torch.distributed.distributed_c10d")
    try:
        groups = list(getattr(getattr(c10d, "_world", None), "pg_map", ()))
        return sum(group._get_sequence_number_for_group() for group in groups)
    except (AttributeError, RuntimeError):
        return None
