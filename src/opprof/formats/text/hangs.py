"""The wording of the verdict `stuck`, and of a job that is held up."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from opprof.analysis.findings import Evidence
from opprof.analysis.hangs.parties import Party
from opprof.formats import text

_MAX_NAMED = 3
_DOING = {
    "running": "is",
    "lock": "waits for a lock",
    "event": "waits",
    "thread": "waits",
    "timed": "waits",
    "sleep": "sleeps",
    "input": "waits for input",
    "io": "waits for I/O",
    "child": "waits for a child process",
    "gpu": "waits for the GPU",
    "stopped": "is stopped",
    "unknown": "is",
}


def describe_wait(wait: str) -> str:
    return {"running": "runs", "unknown": "waits"}.get(wait) or _DOING[wait]


def seconds(ns: int) -> str:
    """Formats a wait, for which fractions of a second do not matter."""
    return f"{ns / 1e9:.0f} s" if ns < 600e9 else f"{ns / 60e9:,.0f} min"


def _in_collective(evidence: Evidence) -> list[str]:
    groups = _grouped(evidence["waiters"], lambda each: (each.call, each.number, each.site))
    sentences = [
        f"{_names(group)} {_waited(group, evidence)} {_collective(group[0])}{_line(group[0])}."
        for group in groups[:_MAX_NAMED]
    ]
    awaited = _grouped(evidence["awaited"], lambda each: (each.collectives_made, _doing(each)))
    for group in awaited[:_MAX_NAMED]:
        made = group[0].collectives_made
        count = "" if made is None else f"made {made:,}, and "
        each = "each " if len(group) > 1 else ""
        sentences.append(f"{_names(group)} {each}{count}{_doing(group[0])}.")
    if left_out := sum(map(len, (*groups[_MAX_NAMED:], *awaited[_MAX_NAMED:]))):
        sentences.append(f"{text.plural(left_out, 'more rank')} not listed here.")
    if awaited and "hang" in evidence and not evidence["has_ended"]:
        subject = "It is" if len(evidence["awaited"]) == 1 else "One of them is"
        sentences.append(f"{subject} busy, so the wait may end.")
    elif not awaited:
        is_mismatch = len({(each[0].call, each[0].number) for each in groups}) > 1
        sentences.append(
            "The ranks are in different collectives."
            if is_mismatch
            else "No recorded rank is elsewhere: look at the other nodes, or at the network."
        )
    return sentences


def _in_op(evidence: Evidence) -> list[str]:
    [party] = evidence["waiters"]
    waited = _waited([party], evidence)
    sentences = [f"{_thread(party)} {waited} in {party.call}{_line(party)}, using no CPU."]
    if evidence["threads"] == 1 and "hang" not in evidence:
        sentences.append(
            "It waits for threads that it does not have, as after a fork. Start it with spawn, or "
            "give it one thread."
        )
    return sentences


def _deadlock(evidence: Evidence) -> list[str]:
    first, *others = evidence["waiters"]
    what = {"lock": "for a lock", "event": "for a queue"}.get(first.wait, "in native code")
    sentences = [f"{_thread(first)} {_waited([first], evidence)} {what}{_place(first)}."]
    sentences += (
        f"{_thread(each, with_process=False)} {_doing(each)}." for each in others[: _MAX_NAMED - 1]
    )
    if len(others) >= _MAX_NAMED:
        sentences.append(f"So do {len(others) - _MAX_NAMED + 1:,} more.")
    if evidence["is_certain"]:
        sentences.append("No thread is left that could end the wait.")
    elif not evidence["has_ended"]:
        sentences.append("It is a deadlock unless a thread that lives on holds one of the locks.")
    return sentences


def _gil_held(evidence: Evidence) -> list[str]:
    [party] = evidence["waiters"]
    call = party.call or "a native call"
    return [
        f"{_thread(party)} {_waited([party], evidence)} in {call}{_place(party, 'from')}.",
        "It holds the GIL, so no other Python thread can run.",
    ]


def _loader(evidence: Evidence) -> list[str]:
    [party] = evidence["waiters"]
    waited = _waited([party], evidence)
    lost = [f"Its worker {each.pid} {_doing(each)}." for each in evidence["awaited"][:_MAX_NAMED]]
    return [
        f"{_thread(party)} {waited} for a DataLoader's batch{_line(party)}.",
        *(lost or ["No worker is making one."]),
    ]


def _grouped(parties: Sequence[Party], key: Callable[[Party], object]) -> list[list[Party]]:
    groups: dict[object, list[Party]] = {}
    for party in parties:
        groups.setdefault(key(party), []).append(party)
    return list(groups.values())


def _names(group: Sequence[Party]) -> str:
    are_ranks = all(each.rank is not None for each in group)
    numbers = [str(each.rank if are_ranks else each.pid) for each in group[: _MAX_NAMED + 1]]
    if len(group) == 1:
        return f"{'Rank' if are_ranks else 'Process'} {numbers[0]}"
    if len(group) > len(numbers):
        numbers[-1] = f"{len(group) - _MAX_NAMED:,} more"
    return f"{'Ranks' if are_ranks else 'Processes'} {', '.join(numbers[:-1])} and {numbers[-1]}"


def _thread(party: Party, *, with_process: bool = True) -> str:
    # A rank's workers inherit its number, so the pid is the surer name.
    if party.thread_name is None:
        return f"Process {party.pid}" if with_process else "The main thread"
    thread = f"Thread {party.thread} ({party.thread_name})"
    return f"{thread} of process {party.pid}" if with_process else thread


def _waited(group: Sequence[Party], evidence: Evidence) -> str:
    verb = "had" if evidence["has_ended"] else "has" if len(group) == 1 else "have"
    at_least = "at least " if any(each.is_lower_bound for each in group) else ""
    return f"{verb} waited {at_least}{seconds(min(each.waited_ns or 0 for each in group))}"


def _collective(party: Party) -> str:
    name = party.call if party.number is None else f"{party.call} {party.number:,}"
    return f"for the GPU, after launching {name}" if party.wait == "gpu" else f"in {name}"


def _doing(party: Party) -> str:
    if party.wait == "ended":
        if party.exit_code is None:
            return "has ended or is no longer recorded"
        return f"has exited with status {party.exit_code}"
    place = f" in {party.call}{_line(party)}" if party.call else _place(party)
    doing = _DOING[party.wait]
    return "is in no collective" if doing == "is" and not place else doing + place


def _place(party: Party, word: str = "in") -> str:
    if party.function in (None, "<module>"):
        return _line(party)
    return f" {word} {party.function.rpartition('<locals>.')[2]}(){_line(party)}"


def _line(party: Party) -> str:
    return f" at {party.site}" if party.site else ""


_SENTENCES: Mapping[str, Callable[[Evidence], list[str]]] = {
    "stuck-in-collective": _in_collective,
    "stuck-in-op": _in_op,
    "deadlock": _deadlock,
    "gil-held": _gil_held,
    "loader-stuck": _loader,
}


def _describe(code: str, evidence: Evidence) -> str:
    state = "Held up" if code == "held-up" else "Stuck"
    opening = f"{state} when it ended:" if evidence["has_ended"] else f"{state}:"
    sentences = _SENTENCES[evidence.get("hang", code)](evidence)
    cause = evidence["why_no_stacks"]
    missing = [f"There are no stacks: {cause}"] if cause else []
    return text.printable(" ".join([opening, *sentences, *missing]))


WORDING: Mapping[str, Callable[[Evidence], str]] = {
    code: partial(_describe, code) for code in (*_SENTENCES, "held-up")
}
