"""Judges each file by its age, and merges those of the present run."""

from __future__ import annotations

import os
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from opprof.analysis.profile import Profile
from opprof.errors import OpprofError
from opprof.formats import loading
from opprof.model.process import Process
from opprof.session.follow.node_file import Content, NodeFile
from opprof.session.history import ProcessKey, key_of

# live        it is being rewritten
# unsure      it seems old, but no change has yet shown how the file system's clock is set
# silent      it is no longer rewritten, and its recorder did not finish
# gone        it has vanished, and its recorder did not finish
# finished    its recorder has written it for the last time
# unreadable  no version of it could be read
# The rest are left out of the figures: those of an earlier run, copies of other files, and those
# that differ from the newest in --nested.
State = Literal[
    "live", "unsure", "silent", "gone", "finished", "unreadable", "earlier run", "copy", "mismatch"
]
RECORDING: tuple[State, ...] = ("live", "unsure")
LOST: tuple[State, ...] = ("silent", "gone")
IN_THE_JOB: tuple[State, ...] = (*RECORDING, *LOST, "finished")


class Node(NamedTuple):
    """One file at one moment."""

    path: str
    state: State
    content: Content | None = None
    saved_s: float = 0  # on the viewer's monotonic clock
    is_timed: bool = False  # whether that was seen, rather than taken from the file's date
    problem: str | None = None

    @property
    def name(self) -> str:
        return os.fsencode(os.path.basename(self.path)).decode(errors="backslashreplace")

    @property
    def processes(self) -> Sequence[Process]:
        return self.content.profile.processes if self.content else ()


@dataclass(frozen=True, repr=False)
class Job(Profile):
    """The merged profile. It knows its nodes, so that a window can be cut from each by itself."""

    nodes: tuple[Node, ...] = field(default=(), compare=False)
    time_s: float = 0  # when the nodes were judged
    # The chosen process's node with its lines, layers and events, if the job lacks those.
    closeup: Job | None = field(default=None, compare=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Merges the files anew, as only a part of each has been read."""
        members = [each for each in self.nodes if each.state in IN_THE_JOB]
        if not members:
            raise OpprofError("there is no snapshot to export yet.")
        if not all(each.content and each.content.is_detailed for each in members):
            raise OpprofError(
                "this job is too large to merge behind the screen. Use "
                "`opprof export FILE... --format snapshot -o job.opprof`."
            )
        loading.load([each.path for each in members]).save(path)


def judged(files: Sequence[NodeFile], now_s: float, wall_s: float) -> tuple[Node, ...]:
    """Returns each file's state. The two times are one moment on the viewer's two clocks."""
    # A change is timed by the viewer's own clock, so the nodes' clocks do not matter. The dates of
    # the files that changed tell how the file system's clock is set, which gives the others' ages.
    leads_s = [each.modified_s - each.changed_s for each in files if each.changed_s is not None]
    # Until then it is taken to agree with the viewer's, unless a date lies in the future.
    assumed_s = max([wall_s - now_s, *(each.modified_s - each.first_look_s for each in files)])
    lead_s = statistics.median(leads_s) if leads_s else assumed_s
    nodes = [_node(each, now_s, lead_s, is_lead_known=bool(leads_s)) for each in files]
    return tuple(_without_copies(_of_one_run(nodes)))


def merged(
    nodes: Sequence[Node],
    now_s: float,
    profiles: Sequence[Profile] = (),
    *,
    is_aligned: bool = True,
) -> Job:
    """Merges the nodes that are in the job, or else `profiles`, which has one for each of them."""
    members = [each for each in nodes if each.state in IN_THE_JOB]
    profiles = profiles or [each.content.profile for each in members if each.content]
    is_aligned &= any(each.state in RECORDING for each in members)
    newest: dict[ProcessKey, Process] = {}
    for node, profile in zip(members, profiles, strict=True):
        for process in _on_one_clock(node, profile, now_s) if is_aligned else profile.processes:
            known = newest.get(key_of(process))
            if known is None or process.end_ns > known.end_ns:
                newest[key_of(process)] = process
    exit_codes = (each.exit_code for each in profiles if each.exit_code is not None)
    return Job(
        processes=tuple(newest.values()),
        nested=any(each.nested for each in profiles),
        run_warnings=tuple(dict.fromkeys(one for each in profiles for one in each.run_warnings)),
        exit_code=max(exit_codes, default=None),
        sources=frozenset(source for each in profiles for source in each.sources),
        nodes=tuple(nodes),
        time_s=now_s,
    )


def _node(file: NodeFile, now_s: float, lead_s: float, *, is_lead_known: bool) -> Node:
    if (content := file.content) is None:
        return Node(file.path, "unreadable", problem=file.problem)
    is_timed = file.changed_s is not None
    by_date_s = min(file.modified_s - lead_s, file.first_look_s)
    saved_s = by_date_s if file.changed_s is None else file.changed_s
    state: State = "silent"
    if content.is_last:
        state = "finished"
    elif file.is_missing:
        state = "gone"
    elif now_s - saved_s <= file.patience_s:
        state = "live"
    elif not is_lead_known and now_s - file.first_look_s <= file.patience_s:
        state = "unsure"
    return Node(file.path, state, content, saved_s, is_timed, file.problem)


class _Span(NamedTuple):
    start_s: float
    end_s: float


def _of_one_run(nodes: Sequence[Node]) -> list[Node]:
    """Leaves out the nodes whose recording had ended when the newest run began."""
    readable = [(each, each.content) for each in nodes if each.content]
    if not readable:
        return list(nodes)
    newest, content = max(readable, key=lambda each: (each[0].state == "live", each[0].saved_s))
    # Either clock may mislead: a node's may be wrong, and a file's date may be that of a copy.
    by_viewer = {each.path: _Span(each.saved_s - c.length_s, each.saved_s) for each, c in readable}
    by_nodes = {each.path: _Span(c.time_s - c.length_s, c.time_s) for each, c in readable}
    present = _overlapping(by_viewer, newest.path) | _overlapping(by_nodes, newest.path)

    def placed(node: Node) -> Node:
        if node.content is None:
            return node
        if node.path not in present and not (node.state == "live" and node.is_timed):
            return node._replace(state="earlier run")
        is_alike = node.content.profile.nested == content.profile.nested
        return node if is_alike else node._replace(state="mismatch")

    return list(map(placed, nodes))


def _overlapping(spans: dict[str, _Span], path: str) -> set[str]:
    """Returns the paths whose spans overlap that of `path`, directly or through others."""
    group: set[str] = set()
    end_s = 0.0
    for each, span in sorted(spans.items(), key=lambda item: item[1]):
        if not group or span.start_s > end_s:
            if path in group:
                break
            group, end_s = set(), span.end_s
        group.add(each)
        end_s = max(end_s, span.end_s)
    return group


def _without_copies(nodes: Sequence[Node]) -> Iterator[Node]:
    """Marks the files that hold nothing that others lack, such as an export of the whole job."""
    owners: dict[ProcessKey, tuple[int, int, bool, str]] = {}
    for node in (each for each in nodes if each.state in IN_THE_JOB):
        for process in node.processes:
            claim = process.end_ns, -len(node.processes), node.state != "gone", node.path
            owners[key_of(process)] = max(claim, owners.get(key_of(process), claim))
    paths = {path for *_, path in owners.values()}
    for node in nodes:
        is_copy = node.state in IN_THE_JOB and node.processes and node.path not in paths
        yield node._replace(state="copy") if is_copy else node


def _on_one_clock(node: Node, profile: Profile, now_s: float) -> Iterator[Process]:
    """Puts the last save of each node that is being recorded at the same moment.

    A rank whose file is a little older than another's, or whose clock is behind, would otherwise
    seem to have ended, and the others would seem to be stuck waiting for it.
    """
    assert node.content is not None
    is_recording = node.state in RECORDING
    shift_ns = round(((now_s if is_recording else node.saved_s) - node.content.time_s) * 1e9)
    for process in profile.processes:
        changes: dict[str, Any] = {"wall_offset_ns": process.wall_offset_ns + shift_ns}
        if is_recording:
            changes["complete"] = None  # it is not known yet
        elif node.state in LOST:
            changes |= {"stall": None, "open_calls": ()}  # what it is doing now is not known
        yield replace(process, **changes)
