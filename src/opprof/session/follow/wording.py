"""What the screen and the log say about the files that are followed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from opprof.formats import text
from opprof.model.warnings import CodedWarning
from opprof.session.follow.job import IN_THE_JOB, Node, State
from opprof.session.history import key_of

_MAX_NAMED = 3
_WARNINGS: dict[State, str] = {
    "silent": "No longer rewritten: {names}. The node or its recorder has died, or cannot write.",
    "gone": "Vanished while being recorded: {names}. The last figures are kept.",
    "mismatch": "Left out, as it differs from the newest file in --nested: {names}.",
    "earlier run": "Left out, as it is from an earlier run: {names}.",
}
ONLY_TOTALS = CodedWarning(
    "only-totals",
    "This job is large, so lines, layers, stacks and events are read only for the process that "
    "you choose in the Processes tab.",
)


def state_of(node: Node) -> str:
    exit_code = node.content.profile.exit_code if node.content else None
    return f"exited {exit_code}" if node.state == "finished" and exit_code else node.state


def has_failed(node: Node) -> bool:
    return state_of(node) not in ("live", "unsure", "finished", "earlier run", "copy")


def age_of(node: Node, now_s: float) -> str:
    """The time since the file was rewritten. It is marked where it rests on the file's date."""
    if node.content is None:
        return text.MISSING
    age_s = max(now_s - node.saved_s, 0)
    figure = f"{age_s:.0f} s" if age_s < 120 else f"{age_s / 60:.0f} min"
    return "≈" * (not node.is_timed) + (figure if age_s < 7200 else f"{age_s / 3600:,.0f} h")


def count_nodes(nodes: Sequence[Node]) -> str:
    """Returns, for example, "63 live, 1 silent"."""
    counted = (each for each in nodes if each.state in (*IN_THE_JOB, "unreadable"))
    states = Counter(
        "failed" if each.state == "finished" and has_failed(each) else each.state
        for each in sorted(counted, key=has_failed)
    )
    return ", ".join(f"{count:,} {state}" for state, count in states.items())


def warnings_about(nodes: Sequence[Node], paths: Sequence[str]) -> Iterator[CodedWarning]:
    for node in nodes:
        if node.problem and node.state not in ("gone", "earlier run", "copy"):
            kept = " Its last figures are kept." if node.content else ""
            yield CodedWarning("file-unreadable", _encodable(node.problem + kept))
    for state, template in _WARNINGS.items():
        if found := [each for each in nodes if each.state == state]:
            yield CodedWarning("node-left-behind", template.format(names=names_of(found)))
    if shared := _sharing_a_rank(nodes):
        yield CodedWarning(
            "two-jobs",
            f"The same rank is at work in {names_of(shared)}, so two jobs are added up here. "
            "Give each job a folder of its own.",
        )
    if not any(each.state in IN_THE_JOB for each in nodes):
        yield CodedWarning(
            "no-files-yet",
            f"Waiting for a snapshot at {_encodable(paths[0])}{' and more' * (len(paths) > 1)}. "
            "On each node, run `opprof record -o 'FOLDER/{host}.opprof' -- COMMAND`.",
        )


def names_of(nodes: Sequence[Node]) -> str:
    more = f" and {len(nodes) - _MAX_NAMED:,} more" if nodes[_MAX_NAMED:] else ""
    return ", ".join(each.name for each in nodes[:_MAX_NAMED]) + more


def _sharing_a_rank(nodes: Sequence[Node]) -> list[Node]:
    owners: dict[int, Node] = {}
    for node in nodes:
        if node.state == "live" and node.is_timed and node.content:
            ended = node.content.ended
            for rank in {each.rank for each in node.processes if key_of(each) not in ended}:
                if rank is not None and (owner := owners.setdefault(rank, node)) is not node:
                    return [owner, node]
    return []


def _encodable(words: str) -> str:
    """A file's name need not be UTF-8."""
    return words.encode(errors="surrogateescape").decode(errors="backslashreplace")
