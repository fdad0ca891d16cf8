"""The GPU's part of the shared segment. A change here needs a new VERSION in layout.py."""

from ctypes import Structure, c_uint8, c_uint16, c_uint32, c_uint64
from enum import IntEnum

# The GPU's part takes another 23 MB at most, and none in a process that uses no GPU.
GPU_RECORDS = 1 << 18
MAX_GPU_NAMES = 1 << 14
MAX_GPU_NAME_BYTES = 1 << 14
GPU_NAME_POOL_BYTES = 1 << 22
COUNTER_SCALE = 1000


class GpuState(IntEnum):
    OFF = 0
    WAITING = 1  # for the program to use CUDA
    RECORDING = 2
    FINISHED = 3
    PAUSED = 4  # while another tool uses CUPTI
    UNAVAILABLE = 5  # a note says why
    FAILED = 6  # CUPTI has shut down, and a note says why


class GpuRecordKind(IntEnum):
    """The kind of a GpuRecord. From KERNEL to CALL, a record's `name` indexes Gpu.names.

    Entries 0 to 3 there are reserved: with the table full, a record uses that equal to its kind.
    """

    KERNEL = 0
    MEMCPY = 1  # named by its direction
    MEMSET = 2
    CALL = 3  # into the runtime or driver
    ALLOCATION = 4
    FREE = 5
    COUNTER = 6  # its name is a GpuCounter, and its bytes are a percentage times COUNTER_SCALE
    UNOBSERVED = 7  # a gap, which ends when tracing begins
    # The thread in `lane` begins to launch a collective, whose `name` is a Collective and whose
    # `correlation` is its number of ranks. One without ranks says that the thread has finished.
    COLLECTIVE = 8
    GRAPH_NODE = 9  # made in the op whose name id is `name`; `device` is 1 if it is a kernel
    NODE_COPY = 10  # `graph` and `correlation` are the halves of the original's id
    GRAPH_COPY = 11  # the same for all nodes of a graph; the ids' lower halves are 0
    OPEN_OP = 12  # see native/cuda/open_spans.h; its name is a name id, and its bytes are its depth
    OPEN_RANGE = 13
    WATERMARK = 14  # ends a report of the open ops and ranges


class Collective(IntEnum):
    ALL_REDUCE = 0
    ALL_GATHER = 1
    REDUCE_SCATTER = 2
    ALL_TO_ALL = 3
    GATHER = 4
    SCATTER = 5
    BROADCAST = 6
    REDUCE = 7
    SEND = 8
    RECV = 9
    SEND_RECV = 10


class GpuCounter(IntEnum):
    SM = 0
    TENSOR = 1
    DRAM = 2


class GpuName(Structure):
    """A name, with the totals of the work of that name. Unlike records, these are never lost."""

    _fields_ = (
        ("offset", c_uint32),
        ("length", c_uint16),
        ("kind", c_uint16),
        ("calls", c_uint64),
        ("total_ns", c_uint64),
    )


class GpuRecord(Structure):
    _fields_ = (
        ("start_ns", c_uint64),
        ("duration_ns", c_uint64),
        ("bytes", c_uint64),
        ("correlation", c_uint32),
        ("lane", c_uint32),  # the stream of work, a call's OS thread, an open span's thread entry
        ("grid", c_uint32 * 3),
        ("block", c_uint16 * 3),
        ("kind", c_uint16),
        ("name", c_uint16),
        ("device", c_uint16),
        ("source", c_uint16),  # of a peer copy, or NO_DEVICE; a call's thread entry, or 0
        ("destination", c_uint16),
        ("graph", c_uint32),  # CUPTI's id of the graph that work is a part of, or 0
        ("node", c_uint64),  # and of its node there
    )


class Gpu(Structure):
    _fields_ = (
        ("state", c_uint64),
        ("sequence", c_uint64),  # odd while records and totals are being added
        ("records_written", c_uint64),
        ("name_count", c_uint64),
        ("complete_ns", c_uint64),  # all work that began earlier has its record, or never will
        ("started_late", c_uint64),
        ("dropped", c_uint64),  # by CUPTI
        ("untimed", c_uint64),
        ("broken_buffers", c_uint64),
        ("silences", c_uint64),
        ("pauses", c_uint64),
        ("unfinished", c_uint64),  # those of the untimed that were running when tracing stopped
        ("lacks_waits", c_uint64),  # another tool has the subscription that they take
        ("padding", c_uint64 * 3),
        ("names", GpuName * MAX_GPU_NAMES),
        ("name_pool", c_uint8 * GPU_NAME_POOL_BYTES),
        ("records", GpuRecord * GPU_RECORDS),
    )
