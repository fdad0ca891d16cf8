"""The segment's table of live tensor bytes. native/memory/tensor_groups.h explains its use."""

from ctypes import Structure, c_uint16, c_uint64

MAX_DEVICES = 128  # frameworks number them in a signed byte
MAX_TENSOR_GROUPS = 4096
TENSOR_PERIODS = 32


class TensorGroup(Structure):
    """The live tensors that one line and layer made on one device."""

    _fields_ = (
        ("live_bytes", c_uint64),
        # Valid if `peak_number` equals its device's. Otherwise it has not changed since the peak.
        ("bytes_at_peak", c_uint64),
        ("peak_number", c_uint64),
        ("device", c_uint16),  # an index of TensorTable.devices
        ("line", c_uint16),  # a breakdown id
        ("layer", c_uint16),
        ("padding", c_uint16),
        ("floors", c_uint64 * TENSOR_PERIODS),  # the fewest bytes that were live in each period
    )


class TensorDevice(Structure):
    _fields_ = (
        ("live_bytes", c_uint64),
        ("peak_bytes", c_uint64),
        ("peak_number", c_uint64),  # grows by one with each new peak
    )


class TensorPeriod(Structure):
    _fields_ = (
        ("start_ns", c_uint64),
        ("step_index", c_uint64),
    )


class TensorTable(Structure):
    _fields_ = (
        ("epoch", c_uint64),
        ("sequence", c_uint64),  # odd while the table is emptied or its periods change
        ("is_leak_check", c_uint64),
        ("is_partial", c_uint64),  # whether there may be tensors from before `start_ns`
        ("start_ns", c_uint64),
        ("end_ns", c_uint64),  # 0 until a leak check is over
        ("group_count", c_uint64),
        ("period_count", c_uint64),  # the last one is still open
        ("periods", TensorPeriod * TENSOR_PERIODS),
        ("devices", TensorDevice * (MAX_DEVICES + 1)),  # the last is the CPU
        ("groups", TensorGroup * MAX_TENSOR_GROUPS),
    )
