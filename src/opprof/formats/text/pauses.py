"""The wording of collections, imports, compiles, waits for the GIL, page faults and throttling."""

from __future__ import annotations

from opprof.analysis.findings import Evidence
from opprof.analysis.verdict.between_ops import faulting_share, faults_per_second, throttled_share
from opprof.analysis.verdict.wall_time import WallTime
from opprof.formats import text
from opprof.formats.text.causes import MIN_STATED_SHARE, share
from opprof.model.lines import line_label
from opprof.model.thread_time import REQUESTED_COLLECTION, PauseCause

_MIN_FAULTING_SHARE = 0.1


def describe_paused(evidence: Evidence) -> str:
    cause: PauseCause = evidence["cause"]
    figure, where = share(evidence["share"]), describe_place(cause)
    if cause.kind == "gil":
        thread = text.printable(evidence["holder"] or "")
        holder = f", mostly while {thread} runs{where}" if thread else ""
        return f"Waiting: the thread waits for the GIL {figure} of the time{holder}."
    if cause.kind == "import":
        name = text.printable(cause.name.removeprefix("import").strip())
        largest = f", above all {name}{where}" if name else ""
        return f"Importing: imports take {figure} of the time{largest}."
    if cause.kind == "compile":
        name = text.printable(cause.name.removeprefix("compiling").strip())
        largest = f", above all for {name}, called{where}" if name and where else ""
        return f"Compiling: the compiler takes {figure} of the time{largest}."
    largest = f", above all {cause.name}{where}" if cause.name == REQUESTED_COLLECTION else ""
    return f"Collecting garbage: the collector takes {figure} of the time{largest}."


def describe_open_compile(call: Evidence) -> str:
    where = describe_place(PauseCause("compile", site=call["site"] or ""))
    name, age = text.printable(call["name"]), text.duration(call["age_ns"])
    return f"Compiling: the program has been {name} for {age}{where and ','}{where}."


def describe_place(cause: PauseCause) -> str:
    return f" at {text.printable(line_label(cause.site))}" if cause.site else ""


def describe_page_faults(wall: WallTime | None) -> str:
    """Returns a sentence, or "" if they are of no weight."""
    if wall is None or (in_kernel := faulting_share(wall)) < _MIN_FAULTING_SHARE:
        return ""
    return (
        f"The thread takes {text.count(faults_per_second(wall))} page faults a second, and spends "
        f"{share(in_kernel)} of the time in the system."
    )


def describe_throttling(wall: WallTime) -> str:
    """Returns a remark on the wait for a CPU, which may be empty."""
    throttled = throttled_share(wall)
    return f" (throttled {share(throttled)})" if throttled >= MIN_STATED_SHARE else ""
