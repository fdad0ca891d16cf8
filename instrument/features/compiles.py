"""Times a compiler's runs, and tells readers what it compiled and why.

The times are in the segment's `Pauses.compiles`, under the number that a "compiled" note gives
each function. The texts are notes, whose fields NOTE_SEPARATOR divides.
"""

from .. import _native, notes
from ..note_layout import MAX_COMPILED_FUNCTIONS, NOTE_BYTES, NOTE_SEPARATOR

_MAX_REASONS = 16  # for each function
_MAX_FIELD_LENGTH = 500
# The rest of the notes' room is kept for warnings.
_MAX_BYTES = NOTE_BYTES * 3 // 4

_numbers: dict[tuple[str, str, str], int] = {}
_reasons: dict[int, set[str]] = {}
_bytes_used = 0


def begin(owner: object, function: str) -> bool:
    """Begins the pause, unless the thread is compiling already. Returns whether it did."""
    return _native.compiles.begin(owner, f"compiling {function}".encode(errors="replace"))


def end(owner: object) -> int | None:
    """Ends the pause, if `owner` began it, and returns its nanoseconds."""
    return _native.compiles.end(owner)


class Function:
    """A function that is compiled. `site` is the "PATH:LINE" of its definition, or ""."""

    def __init__(self, framework: str, name: str, site: str) -> None:
        self.name = name
        self._key = framework, name, site

    def add(self, *, count: int, duration_ns: int) -> None:
        _native.compiles.add(self._number(), count, duration_ns)

    def add_reason(self, reason: str) -> None:
        """Notes why it was compiled again."""
        known = _reasons.setdefault(self._number(), set())
        if len(known) < _MAX_REASONS and reason not in known:
            known.add(reason)
            describe("recompiled", str(self._number()), reason)

    def note_eager(self, reason: str) -> None:
        """Notes that the compiler has given up on it, or on its new inputs."""
        describe("eager", str(self._number()), reason)

    def _number(self) -> int:
        key = self._key
        if key not in _numbers and len(_numbers) >= MAX_COMPILED_FUNCTIONS - 2:
            key = key[0], "(other functions)", ""
        if key not in _numbers:
            _numbers[key] = len(_numbers)
            describe("compiled", str(_numbers[key]), *key)
        return _numbers[key]


def describe(key: str, *fields: str) -> None:
    global _bytes_used
    cut = (
        each[:_MAX_FIELD_LENGTH].replace(NOTE_SEPARATOR, " ").replace("\0", " ") for each in fields
    )
    value = NOTE_SEPARATOR.join(cut)
    if _bytes_used < _MAX_BYTES and notes.keep(key, value):
        _bytes_used += len(f"{key}={value} ".encode(errors="replace"))
        if _bytes_used >= _MAX_BYTES:
            notes.keep(
                "warning", "Too much was compiled to describe it all. Ops are still counted."
            )


def forget() -> None:
    global _bytes_used
    _bytes_used = 0
    _numbers.clear()
    _reasons.clear()
    _native.compiles.set_measured(False)
