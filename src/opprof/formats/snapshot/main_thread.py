"""Converts the figures of a process's main thread to and from their message."""

from __future__ import annotations

from opprof.formats.snapshot import snapshot_pb2 as pb
from opprof.formats.snapshot.totals import read_fields, require
from opprof.model.main_thread import MainThread
from opprof.model.totals import MAX_TIME_NS


def write_main_thread(main: MainThread) -> pb.MainThread | None:
    return pb.MainThread(**main._asdict()) if any(main) else None


def read_main_thread(message: pb.MainThread) -> MainThread:
    main = MainThread(**read_fields(message, MainThread._fields))
    require(all(0 <= ns < MAX_TIME_NS for ns in main), "its main thread's times are out of range")
    return main
