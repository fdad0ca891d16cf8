"""The part of the segment that holds a process's newest collectives. See layout.py."""

from ctypes import Structure, c_uint16, c_uint64

MAX_COLLECTIVES = 1024
UNKNOWN_COUNT = 1 << 62


class CollectiveCall(Structure):
    _fields_ = (
        ("start_ns", c_uint64),  # 0 if the entry has never been used
        ("end_ns", c_uint64),  # 0 while it is open
        ("number", c_uint64),  # counted from 1 in this segment, or 0 if it has none
        ("name", c_uint16),
        ("site", c_uint16),
        ("thread", c_uint16),  # the one that made the call
        ("padding", c_uint16),
    )


class CollectiveTable(Structure):
    _fields_ = (
        ("earlier", c_uint64),  # how many were made before an attach, or UNKNOWN_COUNT
        ("count", c_uint64),
        ("running", c_uint64),  # without sends and receives
        ("idle_since_ns", c_uint64),  # 0 while any is running
        ("next_entry", c_uint64),
        ("queue_start", c_uint64),
        ("queue_end", c_uint64),
        ("padding", c_uint64),
        ("entries", CollectiveCall * MAX_COLLECTIVES),
        ("queue", CollectiveCall * MAX_COLLECTIVES),  # calls that the back end has not begun
    )
