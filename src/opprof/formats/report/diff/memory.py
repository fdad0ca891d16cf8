"""The memory of two runs, for a diff's text and its JSON."""

from __future__ import annotations

from opprof.analysis.diff.memory import LineChange, MemoryChange
from opprof.formats import text
from opprof.formats.report.diff.sentences import pair
from opprof.formats.report.memory import memory_record
from opprof.formats.text.memory import device_name, line_name, rate

_GROWTH = {(True, True): "goes on", (True, False): "stopped", (False, True): "began"}


def memory_sentence(change: MemoryChange | None) -> str:
    if change is None:
        return ""
    before, after = change.before, change.after
    if before.peak_rss_bytes is None or after.peak_rss_bytes is None:
        return ""
    sentence = f"Memory: peak RSS {_sizes((before.peak_rss_bytes, after.peak_rss_bytes))}"
    if not (before.leak or after.leak):
        return f"{sentence}."
    leaks = (rate(each.leak) if each.leak else "none" for each in (before, after))
    return f"{sentence}, leak {pair(*leaks)}."


def tensor_cells(change: MemoryChange | None, rows: int) -> list[list[str]]:
    """Returns each device's peak, and the lines that changed most."""
    if change is None or not change.peak_tensor_bytes:
        return []
    peaks = change.peak_tensor_bytes.items()
    return [
        ["Tensors", "At peak", "Growth"],
        *([f"(all on {device_name(device)})", _sizes(sizes), ""] for device, sizes in peaks),
        *(_line_cells(each, names_device=len(peaks) > 1) for each in change.lines[:rows]),
    ]


def memory_change_record(change: MemoryChange) -> dict[str, object]:
    return {
        "before": memory_record(change.before),
        "after": memory_record(change.after),
        "lines": [each._asdict() for each in change.lines],
    }


def _line_cells(line: LineChange, *, names_device: bool) -> list[str]:
    name = line_name(line.site)
    if line.layer:
        name += f" in layer {text.printable(line.layer)}"
    if names_device:
        name += f" on {device_name(line.device)}"
    return [name, _sizes(line.bytes_at_peak), _GROWTH.get(line.keeps_growing, "")]


def _sizes(sizes: tuple[int, int]) -> str:
    return pair(*map(text.size, sizes))
