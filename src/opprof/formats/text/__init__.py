"""Numbers and users' text, for people to read."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence

from rich.cells import cell_len, set_cell_size

MISSING = "–"

# Control characters, line separators, and the marks that reverse the direction of text.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_TIME_UNITS = ((1, "ns"), (1e3, "µs"), (1e6, "ms"), (1e9, "s"))
_COUNT_UNITS = ((1e3, "k"), (1e6, "M"), (1e9, "G"), (1e12, "T"))


def printable(text: str) -> str:
    """Returns the text on one line, with whatever a terminal would act on spelled out."""
    return _UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def command_line(command: Sequence[str]) -> str:
    """Formats a command without the program's folder, which says little and takes much room."""
    return printable(shlex.join([command[0].rpartition("/")[2], *command[1:]] if command else []))


def duration(ns: float | None) -> str:
    if ns is None:
        return MISSING
    if ns < 999.5:
        return f"{ns:.0f} ns"
    return " ".join(_scaled(ns, _TIME_UNITS))


def count(number: float) -> str:
    """Formats a count in at most six characters."""
    if number < 99_999.5:
        return f"{number:,.0f}"
    return "".join(_scaled(number, _COUNT_UNITS))


def amount(number: float) -> str:
    """Formats an average, which keeps its fraction while it is small."""
    if 0 < number < 0.001:
        return "<0.001"
    return f"{number:.3g}" if number < 99.95 else count(number)


def size(byte_count: float) -> str:
    """Formats bytes in powers of 1,000, as bandwidths are given."""
    if byte_count < 999.5:
        return f"{byte_count:.0f} B"
    return " ".join(_scaled(byte_count, _COUNT_UNITS)) + "B"


def percent(share: float | None, decimals: int = 1) -> str:
    """Formats a share as a percentage, which reads as zero only if it is zero."""
    if share is None:
        return MISSING
    smallest = 10**-decimals
    if 0 < share * 100 < smallest / 2:
        return f"<{smallest:.{decimals}f}%"
    return f"{share * 100:.{decimals}f}%"


def estimate(share: float) -> str:
    """Formats a share that comes from samples."""
    return f"≈{percent(share, 0)}".replace("≈<", "<")


def signed_percent(change: float | None) -> str:
    """Formats a relative change in at most seven characters."""
    if change is None:
        return MISSING
    if change >= 9.995:
        return f"{count(1 + change) if change >= 99 else format(1 + change, '.1f')}×"
    return f"{change * 100:+.1f}%".replace("-0.0%", "+0.0%")


def clock(ns: int) -> str:
    minutes, seconds = divmod(ns // 1_000_000_000, 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}" if hours else f"{minutes:02}:{seconds:02}"


def plural(number: int, noun: str, suffix: str = "s") -> str:
    return f"{number:,} {noun}{'' if number == 1 else suffix}"


def fit(text: str, width: int) -> str:
    """Pads or cuts to `width` cells. The middle is cut, as op names often differ at the end."""
    if cell_len(text) <= width:
        return set_cell_size(text, width)
    head = (width - 1) // 3
    tail = set_cell_size(text[::-1], max(width - 1 - head, 0))[::-1]
    return set_cell_size(f"{set_cell_size(text, max(head, 0))}…{tail}", width)


def _scaled(number: float, units: Sequence[tuple[float, str]]) -> tuple[str, str]:
    scale, unit = next((each for each in units if number / each[0] < 999.5), units[-1])
    return _three_digits(number / scale), unit


def _three_digits(number: float) -> str:
    return f"{number:.{2 if number < 9.995 else 1 if number < 99.95 else 0}f}"
