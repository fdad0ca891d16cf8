"""Converts open calls and stalls to and from the snapshot's messages."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, get_args

from opprof.formats.snapshot import snapshot_pb2 as pb
from opprof.formats.snapshot.totals import read_fields, require
from opprof.model.stacks import Frame
from opprof.model.stalls import BegunCall, CallKind, Child, Outcome, Stall, StalledThread, Wait
from opprof.model.totals import MAX_TIME_NS

_PLAIN_FIELDS = (
    *("start_ns", "seen_ns", "is_busy", "are_children_busy", "usual_ns", "began_unseen"),
    *("why_no_stacks", "outcome", "worked_ns"),
)
_THREAD_FIELDS = tuple(name for name in StalledThread._fields if name != "frames")


def write_calls(calls: Iterable[BegunCall]) -> list[pb.OpenCall]:
    return [pb.OpenCall(**each._asdict()) for each in calls]


def read_calls(messages: Iterable[pb.OpenCall]) -> tuple[BegunCall, ...]:
    calls = (BegunCall(**read_fields(each, BegunCall._fields)) for each in messages)
    return tuple(each._replace(kind=_known(each.kind, CallKind, "mark")) for each in calls)


def write_stall(stall: Stall) -> pb.Stall:
    return pb.Stall(
        **{name: getattr(stall, name) for name in _PLAIN_FIELDS},
        threads=map(_write_thread, stall.threads),
        calls=write_calls(stall.calls),
        children=[pb.Stall.Child(**each._asdict()) for each in stall.children],
    )


def read_stall(message: pb.Stall) -> Stall:
    is_in_range = -MAX_TIME_NS < message.start_ns <= message.seen_ns < MAX_TIME_NS
    require(is_in_range, "a stall's times are out of range")
    fields = read_fields(message, _PLAIN_FIELDS)
    return Stall(
        **fields | {"outcome": _known(message.outcome, Outcome, "moved")},
        threads=tuple(map(_read_thread, message.threads)),
        calls=read_calls(message.calls),
        children=tuple(Child(**read_fields(each, Child._fields)) for each in message.children),
    )


def _write_thread(thread: StalledThread) -> pb.Stall.Thread:
    frames = [pb.Stacks.Frame(**each._asdict()) for each in thread.frames]
    return pb.Stall.Thread(
        **{name: getattr(thread, name) for name in _THREAD_FIELDS}, frames=frames
    )


def _read_thread(message: pb.Stall.Thread) -> StalledThread:
    fields = read_fields(message, _THREAD_FIELDS) | {"wait": _known(message.wait, Wait, "unknown")}
    frames = tuple(Frame(**read_fields(each, Frame._fields)) for each in message.frames)
    return StalledThread(**fields, frames=frames)


def _known(value: str, choices: object, fallback: str) -> Any:  # noqa: ANN401
    """Returns the value, or the fallback for one that a later version has added."""
    return value if value in get_args(choices) else fallback
