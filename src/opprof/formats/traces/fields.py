"""Parses single values of a trace. One of the wrong type or size raises one of BAD_VALUE."""

from __future__ import annotations

import re
import struct
from collections.abc import Mapping
from decimal import Decimal

BAD_VALUE = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, struct.error)

# 126 years, so that a start plus a duration still fits 64 bits.
MAX_TIME_NS = 4 * 10**18
_MAX_DIGITS = 20  # 1e999999 is short to write, and slow to round
_THOUSAND = Decimal(1000)
# A month. A longer duration comes from a start or an end that was never set.
_MAX_DURATION_NS = 31 * 86_400 * 10**9
_SURROGATE = re.compile("[\ud800-\udfff]")
# These limits are the same as in a recording.
MAX_NAME_BYTES = 1024
MAX_KERNEL_NAME_BYTES = 1 << 14
_NUMBERED = re.compile(r"(?:stream )?(-?[0-9]{1,19})(?:\.0*)?")


def nanoseconds(microseconds: object) -> int:
    if isinstance(microseconds, str):
        microseconds = Decimal(microseconds)
    if isinstance(microseconds, Decimal) and microseconds.adjusted() < _MAX_DIGITS:
        ns = round(microseconds * _THOUSAND)
    elif type(microseconds) is int:
        ns = microseconds * 1000
    else:
        raise ValueError(microseconds)
    if abs(ns) >= MAX_TIME_NS:
        raise ValueError(microseconds)
    return ns


def start_and_duration_ns(event: Mapping[str, object]) -> tuple[int, int]:
    start_ns, duration_ns = nanoseconds(event["ts"]), nanoseconds(event["dur"])
    if not 0 <= duration_ns < _MAX_DURATION_NS:
        raise ValueError(duration_ns)
    return start_ns, duration_ns


def number(written: object) -> int | None:
    """Parses an id, which old traces write as "5555" or "stream 7", and some tools as 7.0."""
    found = _NUMBERED.fullmatch(str(written))
    return int(found[1]) if found and abs(int(found[1])) < 2**63 else None


def integer(written: object, limit: int, default: int) -> int:
    """Parses an optional integer from 0 up to `limit`, and returns `default` if it is not one."""
    value = written if written is None or type(written) is int else number(written)
    return value if value is not None and 0 <= value < limit else default


def is_too_long(name: str, limit: int = MAX_NAME_BYTES) -> bool:
    return len(name) > limit or len(name.encode(errors="replace")) > limit


def text(name: str, limit: int = MAX_NAME_BYTES) -> str:
    """Cuts a name to `limit` bytes and escapes those that are not UTF-8, as a recording does."""

    def escaped(found: re.Match[str]) -> str:
        code = ord(found[0])
        return f"\\x{code & 0xFF:02x}" if 0xDC80 <= code <= 0xDCFF else f"\\u{code:04x}"

    if is_too_long(name, limit):
        whole_characters = name[:limit].encode(errors="replace")[:limit].decode(errors="ignore")
        name = name[: len(whole_characters)]
    return _SURROGATE.sub(escaped, name)
