"""How busy a GPU is and why it is not."""

from __future__ import annotations

from rich.text import Text

from opprof.analysis.findings import gpu_usage_finding
from opprof.analysis.gpu.activity import DeviceActivity
from opprof.analysis.gpu.idle_causes import Cause
from opprof.formats import text
from opprof.formats.text import findings
from opprof.tui import palette

_GOOD_BUSY_SHARE = 0.85


def describe_usage(
    activity: DeviceActivity, start_ns: int, end_ns: int, *, with_cause: bool = False
) -> Text:
    line = Text(f"GPU {activity.device} ", "bold")
    if (finding := gpu_usage_finding(activity, start_ns, end_ns)) is None:
        why = "was not observed in this interval"
        if activity.process.gpu_is_partial:
            why = "may lack work anywhere, so its idle time is unknown"
        return line.append(why, f"not bold {palette.FAINT}")
    usage = finding.evidence
    busy, in_collectives = findings.describe_busy(usage)
    colour = palette.GOOD if usage["busy_share"] >= _GOOD_BUSY_SHARE else palette.WARNING
    line = Text.assemble(line, (busy, f"bold {colour}"))
    line.append(in_collectives, palette.WORK_COLOURS["collective"][0])
    if idle_ns := usage["idle_ns"]:
        line.append(f", idle {text.duration(idle_ns)}")
        if short_gaps := findings.describe_short_gaps(usage):
            line.append(f": {short_gaps}")
        elif with_cause:
            line.append(f": {findings.describe_cause_share(usage['idle_causes'][0], idle_ns)}")
    return line


def styled_cause(cause: Cause) -> Text:
    what, where = findings.describe_cause(cause)
    return Text.assemble(what, (f"  {where}" if where else "", palette.FAINT))
