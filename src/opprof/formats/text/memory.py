"""Memory and its growth in words, for the screen, the report and the advice."""

from __future__ import annotations

from opprof.analysis.memory.growth import Growth
from opprof.analysis.memory.summary import DeviceTensors, LiveTensors, MemoryUse, TensorUse
from opprof.formats import text
from opprof.model.memory import Memory

TENSOR_TITLES = ("Line", "Layer", "Live", "At peak", "Growth", "Source")

_LIMITS = {"cgroup": "left under the cgroup's limit", "machine": "available on the machine"}
_SPANS = ((86400, "day"), (3600, "hour"), (60, "minute"), (1, "second"))


def signed_size(byte_count: float) -> str:
    return ("-" if round(byte_count) < 0 else "+") + text.size(abs(byte_count))


def rate(growth: Growth | None) -> str:
    """Formats growth for a cell: for each step, or for each second where there are no steps."""
    if growth is None:
        return text.MISSING
    if growth.bytes_per_step is None:
        return f"{signed_size(growth.bytes_per_second)}/s"
    return f"{signed_size(growth.bytes_per_step)}/step"


def rate_in_words(growth: Growth) -> str:
    if growth.bytes_per_step is None:
        return f"{text.size(growth.bytes_per_second)} a second"
    return f"{text.size(growth.bytes_per_step)} a step"


def describe_rss(use: MemoryUse) -> str:
    if use.rss_bytes is None or use.peak_rss_bytes is None:
        return f"RSS {text.MISSING}"
    sizes = f"RSS {text.size(use.rss_bytes)}, peak {text.size(use.peak_rss_bytes)}"
    return f"{sizes}, growth {rate(use.growth)}"


def describe_time_left(memory: Memory, bytes_per_second: float) -> str:
    """Returns "" if the available memory is not known."""
    if memory.available_bytes is None:
        return ""
    seconds = memory.available_bytes / bytes_per_second
    length, unit = next((each for each in _SPANS if seconds >= 2 * each[0]), _SPANS[-1])
    return (
        f"At this rate the {text.size(memory.available_bytes)} {_LIMITS[memory.limit]} will run "
        f"out in {text.plural(max(round(seconds / length), 1), unit)}."
    )


def device_name(device: int | None) -> str:
    return "the CPU" if device is None else f"GPU {device}"


def line_name(site: str | None) -> str:
    return text.printable(site or "(no line)")


def describe_device(device: DeviceTensors, tensors: TensorUse) -> str:
    subject = f"Tensors on {device_name(device.device)}"
    if tensors.is_leak_check:
        subject += ", new in a leak check"
    elif tensors.is_partial:
        subject += ", without older ones"
    sizes = f"{text.size(device.live_bytes)} live, peak {text.size(device.peak_bytes)}"
    return f"{subject}: {sizes}, growth {rate(device.growth)}"


def tensor_cells(row: LiveTensors) -> list[str]:
    """Returns the cells under TENSOR_TITLES. Only growth that is steady is shown."""
    return [
        line_name(row.site),
        text.printable(row.layer or ""),
        text.size(row.live_bytes),
        text.size(row.bytes_at_peak),
        rate(row.growth) if row.keeps_growing else "",
        text.printable(row.source or ""),
    ]
