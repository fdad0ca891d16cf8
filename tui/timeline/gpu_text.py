"""How busy a GPU is and why it is not, or why there is none to show."""

from __future__ import annotations

from rich.text import Text

from opprof.analysis.gpu.activity import SHORT_GAP_NS, DeviceActivity
from opprof.analysis.gpu.idle_causes import Cause
from opprof.analysis.profile import Profile
from opprof.formats import text
from opprof.formats.text.kernel_names import short_name
from opprof.tui import palette

_GOOD_BUSY_SHARE = 0.85


def describe_usage(
    activity: DeviceActivity, start_ns: int, end_ns: int, *, with_cause: bool = False
) -> Text:
    line = Text(f"GPU {activity.device} ", "bold")
    if (usage := activity.usage(start_ns, end_ns)) is None:
        why = "was not observed in this interval"
        if activity.process.gpu_is_partial:
            why = "may lack work anywhere, so its idle time is unknown"
        return line.append(why, f"not bold {palette.FAINT}")
    colour = palette.GOOD if usage.busy_share >= _GOOD_BUSY_SHARE else palette.WARNING
    line = Text.assemble(line, (f"busy {_share(usage.busy_share)}", f"bold {colour}"))
    if usage.collectives_only_ns:
        share = _share(usage.collectives_only_ns / usage.observed_ns)
        line.append(f" ({share} only in collectives)", palette.WORK_COLOURS["collective"][0])
    if not usage.idle_ns:
        return line
    line.append(f", idle {text.duration(usage.idle_ns)}")
    [cause] = activity.causes.between(start_ns, end_ns, 1)
    is_mostly_queued = cause.state == "queued" and 2 * cause.idle_ns > usage.idle_ns
    if 2 * usage.in_short_gaps_ns > usage.idle_ns and not is_mostly_queued:
        share = _share(usage.in_short_gaps_ns / usage.idle_ns)
        line.append(f": {share} in gaps under {SHORT_GAP_NS / 1e6:g} ms, between launches")
    elif with_cause:
        line.append(f": {_share(cause.idle_ns / usage.idle_ns)} in ").append(describe_cause(cause))
    return line


def describe_cause(cause: Cause) -> Text:
    if cause.state == "lost":
        return Text("a stretch whose events were lost", palette.FAINT)
    names = [text.printable(name) for name in (cause.op, cause.call) if name is not None]
    if cause.state == "queued":
        names = ["a wait on the device, with work queued"]
        names += [short_name(cause.queued)] if cause.queued else []
    within = None if cause.range is None else text.printable(cause.range)
    if names:
        return Text.assemble(" › ".join(names), (f"  in {within}" if within else "", palette.FAINT))
    if within is None:
        return Text("code outside any op or range")
    return Text.assemble(within, ("  outside any op", palette.FAINT))


def why_no_gpu(profile: Profile) -> str:
    processes = profile.processes
    if any(each.gpu for each in processes):
        return "No GPU lanes: no kernel, copy or memset has been seen, so its use is unknown."
    if reasons := [each.why_no_gpu for each in processes if each.why_no_gpu]:
        return text.printable(reasons[0])
    if any(label.kind == "call" for each in processes for label in each.timeline.labels):
        return "No GPU lanes: the program called the GPU, but no kernel or copy was recorded."
    versions = [each.frameworks["torch"] for each in processes if "torch" in each.frameworks]
    if versions and all(version.endswith("+cpu") for version in versions):
        return "No GPU lanes: this torch was built for the CPU only."
    return "No GPU lanes: no GPU work was recorded in this run."


def _share(share: float) -> str:
    """Never all, unless it is."""
    return ">99%" if 0.995 <= share < 1 else text.percent(share, 0)
