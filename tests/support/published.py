"""Calls and total milliseconds that PaddlePaddle's developers published for a pyramid text matcher.

PHASES is from PaddlePaddle/Paddle pull request 16722. BEFORE and AFTER differ by a change that
stopped cos_sim from inferring shapes on every call.
"""

from opprof.model.totals import Timing, Totals
from tests.support import builders

BEFORE = {
    "hash": (12000, 70.5663),
    "fused_embedding_seq_pool": (16000, 55.9146),
    "fc": (2000, 29.2816),
    "sequence_enumerate": (12000, 28.6822),
    "sum": (2000, 15.0158),
    "softsign": (2000, 7.12401),
    "cos_sim": (1000, 5.63966),
}
AFTER = {
    "hash": (12000, 69.3599),
    "fused_embedding_seq_pool": (16000, 54.0699),
    "fc": (2000, 28.7847),
    "sequence_enumerate": (12000, 28.1265),
    "sum": (2000, 14.7141),
    "softsign": (2000, 6.94347),
    "cos_sim": (1000, 3.66502),
}
# Followed by the totals of compute and, where it was published, infershape.
PHASES = {
    "hash": (120000, 794.965, 588.484),
    "fused_embedding_seq_pool": (160000, 691.328, 385.397),
    "sequence_enumerate": (120000, 394.58, 172.885),
    "fc": (20000, 347.146, 269.738),
    "sum": (20000, 161.158, 43.2604, 69.8391),
    "softsign": (20000, 91.8232, 30.9593, 20.3502),
    "cos_sim": (10000, 43.9477, 23.7063),
}


def profile(table):
    ops = {}
    for name, (calls, *times_ms) in table.items():
        total_ns, *phases_ns = (round(ms * 1e6) for ms in times_ms)
        parts = dict(zip(("compute", "infershape"), phases_ns, strict=False))
        parts["other"] = total_ns - sum(phases_ns)
        phases = {phase: Timing(calls, ns) for phase, ns in parts.items()}
        ops[name] = Totals(Timing(calls, total_ns), phases)
    return builders.profile(ops)
