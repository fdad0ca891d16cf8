"""Profiles with chosen figures, for testing what is derived from them."""

from collections import Counter

import numpy as np

from opprof.model.histogram import BUCKET_COUNT, Histogram, bucket_of
from opprof.model.process import OpKey, OpName, Process
from opprof.model.profile import Profile
from opprof.model.totals import Timing, Totals

AWKWARD_NAMES = (
    'quote"s, and commas',
    "line\nbreak",
    "\x1b[31mescape",
    "[/markup] [bold]",
    "=1+1",
    "矩阵乘法",
    "bad\\xff",
)


def timing(durations):
    return Timing(len(durations), sum(durations), min(durations), max(durations))


def totals(durations, **shares):
    """Each named phase takes its share of every call; the rest is `other`."""
    counts = np.zeros(BUCKET_COUNT, np.int64)
    for bucket, count in Counter(map(bucket_of, durations)).items():
        counts[bucket] = count
    phases = {name: [int(ns * share) for ns in durations] for name, share in shares.items()}
    phases["other"] = [
        whole - sum(parts) for whole, *parts in zip(durations, *phases.values(), strict=True)
    ]
    return Totals(
        timing(durations),
        {name: timing(parts) for name, parts in phases.items()},
        Histogram.of(counts),
    )


def process(ops, **fields):
    """`ops` is keyed by OpKey, or by a plain name for a mark on the first thread."""
    keyed = {
        OpKey(OpName(key, "user"), 0) if isinstance(key, str) else key: value
        for key, value in ops.items()
    }
    defaults = {
        "id": "one",
        "pid": 41,
        "host": "a",
        "command": ("python", "infer.py"),
        "threads": (41, 42),
        "end_ns": 10**9,
    }
    return Process(ops=keyed, **defaults | fields)


def profile(ops, **fields):
    return Profile((process(ops, **fields),))
