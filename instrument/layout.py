"""The one definition of the shared segment. The native core's layout.h is generated from it.

Any change here, or in what lifecycle/attach.py and api.py ask of a loaded agent, needs a new
VERSION: writer and reader refuse each other unless they agree.
"""

from ctypes import Structure, c_uint8, c_uint16, c_uint32, c_uint64
from enum import IntEnum

from .collective_layout import CollectiveTable
from .gpu_layout import Gpu
from .memory_layout import TensorTable
from .note_layout import MAX_COMPILED_FUNCTIONS, NOTE_BYTES

MAGIC = int.from_bytes(b"opprofSG", "little")
VERSION = 7

# With every table full, the segment and the writer's private state stay under 64 MB.
MAX_THREADS = 512
MAX_DEPTH = 128
MAX_NAMES = 8192
MAX_NAME_BYTES = 1024
NAME_POOL_BYTES = 1 << 20
MAX_ROWS = 6144
MAX_TENSOR_BLOCKS = 3 << 16  # live at once; they take 4 MB more, and only with --memory

# Threads take the blocks of their rings from one pool, as they need them. See native/core/rings.h.
# A ring holds more events than a timeline keeps, so it need not be read until somebody looks.
BLOCK_EVENTS = 1 << 8
RING_BLOCKS = 1 << 10
POOL_BLOCKS = 2560

# 16 buckets to each doubling, from 1 ns to 73 minutes.
SUB_BUCKET_BITS = 4
HISTOGRAM_BUCKETS = 624

# Only what a kept step fills is resident.
SLOWEST_STEPS = 10
STEP_EVENTS = 1 << 16
MAX_LOADERS = 64

# Each kind of breakdown has its own quota. Only rows in use are resident.
BREAKDOWN_VALUES = 8192
BREAKDOWN_POOL_BYTES = 1 << 19
SITE_ROWS = 3072
MODULE_ROWS = 6144
SHAPE_ROWS = 3072
SHAPES_PER_OP = 128
BREAKDOWN_OVERFLOW_ROWS = 2048  # for the reserved ids
MAX_BREAKDOWN_ROWS = SITE_ROWS + MODULE_ROWS + SHAPE_ROWS + BREAKDOWN_OVERFLOW_ROWS
# A histogram takes 5 kB. Without --sites or --shapes, only these first rows can have one.
DEFAULT_HISTOGRAMS = 1024
SIZE_RANGES = 256
VARYING_SIZES = 24  # in one family of shapes

MAX_PAUSE_CAUSES = 1024

NO_DEVICE = 0xFFFF
LOWER_FLOPS_BITS = 16

# An open op is one word: 32 bits of its start in ticks of about 1 ms, 16 of its line's id and 16 of
# its name's id. A free entry is 0.
OPEN_OP_TICK_BITS = 20


class Phase(IntEnum):
    OTHER = 0
    INFERSHAPE = 1
    COMPUTE = 2
    ALLOC = 3
    WAIT = 4


class Breakdown(IntEnum):
    """The ways in which an op's totals can be split."""

    SITE = 0
    MODULE = 1
    SHAPE = 2


class StepSource(IntEnum):
    """Where steps come from. Once a higher source begins a step, lower ones are dropped."""

    NONE = 0
    MODEL = 1  # a call of the outermost model
    BATCH = 2  # from one batch of a data loader to the next
    BACKWARD = 3  # a forward and a backward pass
    TRAINING = 4  # from one update of an optimizer to the next
    MARK = 5


class StepPart(IntEnum):
    """What a thread is doing in a step. OTHER is the rest, and has no sum of its own."""

    INPUT = 0
    FORWARD = 1
    BACKWARD = 2
    OPTIMIZER = 3
    COMMUNICATION = 4
    OTHER = 5


class Span(IntEnum):
    """The kind of a name or an event."""

    OP = 0
    RANGE = 1
    PHASE = 2
    # Memory in use. The event's duration is the bytes, and its depth the device or NO_DEVICE.
    LEVEL = 3
    PAUSE = 4  # the name has its Pause in place of a framework


class Pause(IntEnum):
    """What a thread does instead of running ops. See native/pauses/."""

    GC = 0
    GIL = 1
    IMPORT = 2
    COMPILE = 3


class Loss(IntEnum):
    """Indexes of the header's counters of what could not be recorded in full."""

    TOO_DEEP = 0
    TOO_MANY_THREADS = 1
    INTERLEAVED = 2
    CHANGED_THREAD = 3
    NAME_CUT = 4
    TOO_MANY_BLOCKS = 5
    UNSIZED_FREE = 6
    NOTES_FULL = 7
    UNSEEN_CHILD = 8
    MISSED_YIELD = 9


class OpCounter(IntEnum):
    """What is summed for each op, besides its calls and time. See native/core/op_counters.h."""

    ALLOCATIONS = 0
    ALLOCATED_BYTES = 1
    FREES = 2
    FREED_BYTES = 3
    NODES_MADE = 4  # of autograd graphs
    NODES_RUN = 5


PHASE_COUNT = len(Phase)
PAUSE_KINDS = len(Pause)
FRAMEWORK_COUNT = 16  # with room to spare, so that a new framework needs no new VERSION
BREAKDOWN_COUNT = len(Breakdown)
STEP_PART_COUNT = len(StepPart) - 1

# The first thread entry is not a real thread. Rows that several threads write to belong to it.
SHARED_THREAD = 0

# Name ids that exist from the start. Each framework's overflow op is OTHER_OPS + its number.
NO_RANGE = 0
OTHER_RANGES = 1
OTHER_OPS = 2

# A row for calls within backward nodes has this added to its line or layer.
IN_BACKWARD = 1 << 15

# Reserved breakdown ids. To each but the first, a kind's number is added.
NO_BREAKDOWN = 0
OTHER_BREAKDOWNS = 1  # there was no room for the value
UNREAD_BREAKDOWNS = OTHER_BREAKDOWNS + BREAKDOWN_COUNT  # a long call was not chosen at its start
EMPTY_BREAKDOWNS = UNREAD_BREAKDOWNS + BREAKDOWN_COUNT  # a chosen call had no value


class Header(Structure):
    _fields_ = (
        ("magic", c_uint64),
        ("version", c_uint64),
        ("epoch", c_uint64),
        ("nested", c_uint64),
        ("warmup_ns", c_uint64),
        ("ready_ns", c_uint64),  # no call that begins earlier counts; all ones while off
        ("first_op_ns", c_uint64),
        ("started_ns", c_uint64),  # 0 until the warm-up is over
        ("note_bytes", c_uint64),
        ("name_count", c_uint64),
        ("row_count", c_uint64),
        ("thread_count", c_uint64),
        ("options", c_uint64),  # the bits of options.py that are on
        ("losses", c_uint64 * len(Loss)),
        ("padding", c_uint64 * (499 - len(Loss))),
    )


class Control(Structure):
    """The only page that a reader writes to."""

    _fields_ = (
        ("stop_requested", c_uint64),  # used only where leases cannot be checked
        ("requested_options", c_uint64),
        ("wants_gpu_counters", c_uint64),
        ("wants_leak_check", c_uint64),  # the agent clears it
        ("padding", c_uint64 * 508),
    )


class Name(Structure):
    _fields_ = (
        ("offset", c_uint32),
        ("length", c_uint16),
        ("framework", c_uint8),
        ("span", c_uint8),
    )


class Thread(Structure):
    _fields_ = (
        ("events_written", c_uint64),
        ("first_kept", c_uint64),  # the events before this one may have been overwritten
        ("tid", c_uint64),
        ("owner_count", c_uint64),  # how many threads have used the slot
        ("earlier_events", c_uint64),  # the number written before this epoch
        ("pthread", c_uint64),
        ("first_op_ns", c_uint64),  # when its first counted op began, or 0
        # The estimated overhead since then, or 0 before the first sample. See overhead_timer.h.
        ("hook_ns", c_uint64),
        ("thread_counts", c_uint16 * FRAMEWORK_COUNT),  # 0 if unknown. See thread_counts.h.
        ("padding", c_uint64 * 4),
        ("blocks", c_uint16 * RING_BLOCKS),  # event N is in entry N // BLOCK_EVENTS % RING_BLOCKS
    )


class Timing(Structure):
    _fields_ = (
        ("calls", c_uint64),
        ("total_ns", c_uint64),
        ("min_ns", c_uint64),
        ("max_ns", c_uint64),
    )


class Flops(Structure):
    """The upper and the lower bits of each call's FLOPs. One word would last a GPU for hours."""

    _fields_ = (
        ("upper", c_uint64),
        ("lower", c_uint64),
    )


class InSteps(Structure):
    """A row's calls that ended during a step. The newest count only once their step has ended."""

    _fields_ = (
        ("calls", c_uint64),
        ("self_ns", c_uint64),
        ("newest_calls", c_uint64),
        ("newest_self_ns", c_uint64),
        ("newest_step_index", c_uint64),
    )


class Row(Structure):
    """Totals of one op under one range, or of one range, on one thread.

    `sequence` is odd during an update. Self time is the sum of the phases, so that it adds up even
    in a row whose writer was killed half way.
    """

    _fields_ = (
        ("sequence", c_uint64),
        ("epoch", c_uint64),
        ("whole", Timing),
        ("phases", Timing * PHASE_COUNT),
        ("thread", c_uint64),
        ("name", c_uint64),
        ("range", c_uint64),
        ("in_steps", InSteps),
        ("flops", Flops),
        ("padding", c_uint64 * 4),
        ("histogram", c_uint32 * HISTOGRAM_BUCKETS),  # continued in Segment.histogram_carries
    )


class Unseen(Structure):
    """Estimates of the calls that a row's calls stand for. See native/call_sites/sampling.h."""

    _fields_ = (
        ("millicalls", c_uint64),
        ("total_ns", c_uint64),
        ("phases_ns", c_uint64 * PHASE_COUNT),
    )


class Denormals(Structure):
    """A row's calls that met denormal numbers. See native/call_sites/denormals.h.

    A sum of histogram buckets gives a geometric mean, which one interrupted call hardly moves.
    """

    _fields_ = (
        ("total_ns", c_uint64),  # an estimate, for all such calls
        ("calls", c_uint64),  # those that were watched
        ("bucket_sum", c_uint64),
        ("other_calls", c_uint64),  # those that were watched and met none; only in rows by shape
        ("other_bucket_sum", c_uint64),
    )


class BreakdownRow(Structure):
    """Totals of an op's chosen calls at one line, in one layer or with one shape, on any thread."""

    _fields_ = (
        ("sequence", c_uint64),
        ("epoch", c_uint64),
        ("name", c_uint32),
        ("value", c_uint32),
        ("whole", Timing),
        ("phases", Timing * PHASE_COUNT),
        ("flops", Flops),
        ("unseen_short", Unseen),
        ("unseen_long", Unseen),
        ("lead_ns", c_uint64),  # an estimate of the time between ops just before all its calls
        ("denormals", Denormals),
        ("histogram_calls", c_uint64),
    )


class SizeRange(Structure):
    """The sizes that vary in a family of an op's shapes. See native/call_sites/shapes.h."""

    _fields_ = (
        ("sequence", c_uint64),
        ("name", c_uint16),
        ("value", c_uint16),
        ("line", c_uint16),  # the one that leads the vote
        ("has_one_variable", c_uint16),
        ("line_votes", c_uint64),
        ("reads", c_uint64),
        ("last_sum", c_uint64),  # of the varying sizes
        ("rises", c_uint64),
        ("falls", c_uint64),
        ("lowest", c_uint64 * VARYING_SIZES),
        ("highest", c_uint64 * VARYING_SIZES),
    )


class BreakdownValue(Structure):
    _fields_ = (
        ("offset", c_uint32),
        ("length", c_uint16),
        ("kind", c_uint16),
    )


class Breakdowns(Structure):
    """Totals by line, layer and shape, emptied for each epoch."""

    _fields_ = (
        ("value_count", c_uint64),
        ("row_count", c_uint64),
        ("left_out", c_uint64),  # calls for which not even an overflow row was left
        ("size_range_count", c_uint64),
        ("padding", c_uint64 * 4),
        ("sampled", c_uint8 * MAX_NAMES),  # by op, a bit for each kind that has skipped a call
        ("size_ranges", SizeRange * SIZE_RANGES),
        ("rows", BreakdownRow * MAX_BREAKDOWN_ROWS),
        ("histograms", c_uint64 * HISTOGRAM_BUCKETS * MAX_BREAKDOWN_ROWS),  # by row
        ("values", BreakdownValue * (BREAKDOWN_VALUES * BREAKDOWN_COUNT)),
        ("pool", c_uint8 * (BREAKDOWN_POOL_BYTES * BREAKDOWN_COUNT)),
    )


class Event(Structure):
    _fields_ = (
        ("start_ns", c_uint64),
        ("duration_ns", c_uint64),
        ("name", c_uint32),  # a name id, or the Phase of a Span.PHASE
        ("span", c_uint16),
        ("depth", c_uint16),
    )


class KeptStep(Structure):
    _fields_ = (
        ("sequence", c_uint64),  # odd during an update
        ("number", c_uint64),  # counted from 1, or 0 if the entry is free
        ("thread", c_uint64),
        ("start_ns", c_uint64),
        ("duration_ns", c_uint64),
        ("event_count", c_uint64),
        ("is_cut", c_uint64),  # whether its first events had left the ring
        ("part_ns", c_uint64 * STEP_PART_COUNT),
    )


class StepTimes(Structure):
    _fields_ = (
        ("whole", Timing),
        ("histogram", c_uint64 * HISTOGRAM_BUCKETS),
    )


class StepSums(Structure):
    """Sums over the steps of the present source. `step_index` grows by one when a step ends."""

    _fields_ = (
        ("first_step_index", c_uint64),
        ("step_index", c_uint64),
        ("first_start_ns", c_uint64),
        ("last_end_ns", c_uint64),
        ("thread", c_uint64),  # of the last step
        ("steps_without_ops", c_uint64),  # those that were known for steps only once they had ended
        ("is_generating", c_uint64),
        ("part_ns", c_uint64 * STEP_PART_COUNT),
        ("decode", StepTimes),  # the steps that gave the model one token for each sequence
        ("others", StepTimes),
    )


class Steps(Structure):
    """kept[:SLOWEST_STEPS] hold the slowest steps, and the last entry one near the median."""

    _fields_ = (
        ("sequence", c_uint64),  # odd during an update of the next two
        ("source", c_uint64),
        ("sums", StepSums),
        ("kept", KeptStep * (SLOWEST_STEPS + 1)),
        ("padding", c_uint64 * 6),  # fills whole cache lines
        ("events", Event * STEP_EVENTS * (SLOWEST_STEPS + 1)),
    )


class Loader(Structure):
    """One thread's time in the data loaders that it loops over at one line."""

    _fields_ = (
        ("thread", c_uint64),
        ("workers", c_uint64),
        ("is_persistent", c_uint64),
        ("batches", c_uint64),
        ("wait_ns", c_uint64),  # during a wait, less the time at which that began
        ("epochs", c_uint64),
        ("turnover_ns", c_uint64),  # in starting an epoch, its first batch, and ending it
        ("site_length", c_uint64),
        ("site", c_uint8 * MAX_NAME_BYTES),
    )


class LoaderTable(Structure):
    _fields_ = (
        ("count", c_uint64),
        ("padding", c_uint64 * 7),
        ("entries", Loader * MAX_LOADERS),
    )


class CounterSums(Structure):
    _fields_ = (
        ("epoch", c_uint64),  # the last one in which the counter was measured
        ("by_op", c_uint64 * MAX_NAMES),  # by name id; NO_RANGE stands for outside any op
    )


class PauseRow(Structure):
    """One thread's pauses of one cause.

    A streak is a series of pauses with no other event between them. A reader leaves the newest one
    out until an op follows it, because a thread's wall time ends with its last op.
    """

    _fields_ = (
        ("total_ns", c_uint64),
        ("streak_ns", c_uint64),
        ("streak_start_ns", c_uint64),
        ("epoch", c_uint32),
        ("other_tid", c_uint32),  # the thread that caused them, or 0 if that is `thread`
        ("thread", c_uint16),
        ("name", c_uint16),
        ("site", c_uint16),
        ("kind", c_uint8),
        ("padding", c_uint8),
    )


class CompileSums(Structure):
    """One function's compiles. See features/compiles.py."""

    _fields_ = (
        ("count", c_uint64),
        ("total_ns", c_uint64),
    )


class Pauses(Structure):
    _fields_ = (
        ("measured", c_uint64),  # a bit for each Pause
        ("cause_count", c_uint64),
        ("causes", PauseRow * MAX_PAUSE_CAUSES),
        ("others", PauseRow * PAUSE_KINDS * (1 + MAX_THREADS)),  # those that have no row above
        ("compiles", CompileSums * MAX_COMPILED_FUNCTIONS),
    )


class Segment(Structure):
    _fields_ = (
        ("header", Header),
        ("control", Control),
        ("notes", c_uint8 * NOTE_BYTES),  # "key=value" texts, each ended by a NUL
        ("threads", Thread * (1 + MAX_THREADS)),
        ("names", Name * MAX_NAMES),
        ("name_pool", c_uint8 * NAME_POOL_BYTES),
        ("rows", Row * MAX_ROWS),
        # The upper halves of the rows' buckets, which are resident only once one has overflowed.
        ("histogram_carries", c_uint32 * HISTOGRAM_BUCKETS * MAX_ROWS),
        ("events", Event * BLOCK_EVENTS * POOL_BLOCKS),
        ("steps", Steps),
        ("loaders", LoaderTable),
        ("op_counters", CounterSums * len(OpCounter)),
        ("open_ops", c_uint64 * MAX_DEPTH * (1 + MAX_THREADS)),
        ("waits_for_gpu", c_uint64 * (1 + MAX_THREADS + 7)),  # by thread; fills whole cache lines
        ("collectives", CollectiveTable),
        ("tensors", TensorTable),
        ("gpu", Gpu),
        ("breakdowns", Breakdowns),
        ("pauses", Pauses),
    )
