"""What model.ranks found, in words."""

from __future__ import annotations

from opprof.analysis.ranks import Lag
from opprof.formats import text
from opprof.tui.widgets import charts


def describe_lag(lag: Lag, rank_count: int) -> str:
    others = "the other rank" if rank_count == 2 else "a typical rank"
    own, typical = lag.figures
    of_gpu = " of GPU time" * lag.on_gpu
    if lag.sign == "waits least":
        evidence = (
            f"it spends {text.duration(own)} in collectives, "
            f"where {others} waits {text.duration(typical)}"
        )
    elif lag.sign == "slower ops":
        evidence = (
            f"it takes {text.duration(own)}{of_gpu} over the same ops "
            f"that take {others} {text.duration(typical)}"
        )
    else:
        evidence = (
            f"it makes {charts.rate(own)} calls a second, and {others} {charts.rate(typical)}"
        )
    if lag.excess is None:
        where = "No one op or range accounts for that: look at its timeline"
    else:
        slow, usual = map(text.duration, lag.excess.ave_ns)
        where = f"{text.printable(lag.excess.name)} takes it {slow} a call, against {usual}"
    return f"Rank {lag.process.rank} lags: {evidence}. {where}."
