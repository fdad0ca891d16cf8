"""Walks through JSON of any size, with one value in memory at a time.

The values are parsed by `json` itself. Unlike the streaming parsers, it takes what profilers
really write: control characters and bare quotes in names, NaN, and bytes that are not UTF-8.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

MAX_VALUE_LENGTH = 8_000_000  # characters

_SPACE = re.compile(r"[ \t\r\n]*")
_SEPARATOR = re.compile(r"[ \t\r\n]*,[ \t\r\n]*(?=\{)")
# The start of a number, a word or an escape, and the zeros that a crash can leave in a file.
_UNFINISHED_TOKEN = re.compile(r"[\w.+\-\\]{0,12}\0*\s*")
# torch and Paddle escape nothing in a name, which ends at the line's end or before the next key.
_NAME = re.compile(r'"name": "(.*?)",(?:\r?\n| "(?:pid|ph)": )')
_ESCAPE_OR_BARE = re.compile(r'\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4})|["\\]')
_MAX_REPAIRS = 16  # of one value, as each costs another try at it
_MAX_NAME_LENGTH = 1 << 16
_READ_AHEAD = 1 << 20


class CutOff(Exception):
    """The text ends before the JSON does."""


class Malformed(Exception):
    """The JSON is invalid. The message says what is wrong, and on which line."""


class JsonStream:
    """Parses JSON in pieces. Fractions are Decimals, as a double cannot hold Unix nanoseconds."""

    def __init__(self, pieces: Iterator[str]) -> None:
        self._pieces = pieces
        self._decode = json.JSONDecoder(parse_float=Decimal, strict=False).raw_decode
        self._text = ""
        self._position = 0
        self._lines_before = 0

    def peek(self) -> str:
        """Returns the next character that is not white space, or "" at the end."""
        while True:
            space = _SPACE.match(self._text, self._position)
            assert space is not None
            self._position = space.end()
            if self._position < len(self._text) or not self._read_more():
                return self._text[self._position : self._position + 1]

    def value(self) -> Any:  # noqa: ANN401
        self.peek()
        repairs = 0
        while True:
            try:
                value, end = self._decode(self._text, self._position)
            except json.JSONDecodeError as error:
                if not error.msg.startswith("Unterminated") and not self._is_last_token(error.pos):
                    repairs += 1
                    if repairs > _MAX_REPAIRS or not self._repair_name(error.pos):
                        raise self._malformed("the JSON is not valid", error.pos) from None
                elif not self._read_more():
                    raise CutOff from None
            except RecursionError:
                raise self._malformed("the JSON is nested too deeply") from None
            except (ArithmeticError, ValueError):
                raise self._malformed("a number is too large") from None
            else:
                # A number may go on in the next piece.
                if not self._is_last_token(end) or not self._read_more():
                    self._position = end
                    return value

    def items(self) -> Iterator[Any]:
        """Yields the values of the array that comes next."""
        for _ in self._entries("[", "]"):
            yield self.value()
            # Fast path: another object follows, and is already in memory in full.
            while separator := _SEPARATOR.match(self._text, self._position):
                try:
                    item, self._position = self._decode(self._text, separator.end())
                except (ArithmeticError, RecursionError, ValueError):
                    break
                yield item

    def member_names(self) -> Iterator[str]:
        """Yields the keys of the object that comes next. The caller must read each value."""
        for _ in self._entries("{", "}"):
            self._expect('"')
            key = self.value()
            self._take(":")
            yield key

    def require_end(self) -> None:
        if self.peek() not in ("", "\0"):
            raise self._malformed("more text follows the end of the JSON")

    def _entries(self, opening: str, closing: str) -> Iterator[None]:
        self._take(opening)
        while self.peek() != closing:
            yield
            if self.peek() != closing:
                self._take(",")
        self._take(closing)

    def _expect(self, character: str) -> None:
        if (found := self.peek()) in ("", "\0"):
            raise CutOff
        if found != character:
            raise self._malformed("the JSON is not valid")

    def _take(self, character: str) -> None:
        self._expect(character)
        self._position += 1

    def _repair_name(self, position: int) -> bool:
        """Escapes the name around `position`, and returns whether to try again."""
        line_end = self._text.find("\n", position)
        start = self._text.rfind('"name": "', self._position, position)
        if start < 0:
            return False
        if line_end < 0:
            if len(self._text) - start < _MAX_NAME_LENGTH and self._read_more():
                return True
            line_end = len(self._text)
        name = _NAME.match(self._text, start, min(line_end + 1, start + _MAX_NAME_LENGTH))
        if name is None or name.end() < position:
            return False
        escaped = _ESCAPE_OR_BARE.sub(
            lambda found: f"\\{found[0]}" if len(found[0]) == 1 else found[0], name[1]
        )
        self._text = self._text[: name.start(1)] + escaped + self._text[name.end(1) :]
        return escaped != name[1]

    def _is_last_token(self, position: int) -> bool:
        return _UNFINISHED_TOKEN.fullmatch(self._text, position) is not None

    def _read_more(self) -> bool:
        """Reads more text. At the end of the text, returns False and changes nothing."""
        unread = len(self._text) - self._position
        if unread > MAX_VALUE_LENGTH:
            raise self._malformed(f"one value has over {MAX_VALUE_LENGTH:,} characters")
        # At least doubling keeps the repeated tries at one long value linear in its length.
        wanted, more = max(unread, _READ_AHEAD), []
        while wanted > 0 and (piece := next(self._pieces, None)) is not None:
            more.append(piece)
            wanted -= len(piece)
        if not any(more):
            return False
        self._lines_before += self._text.count("\n", 0, self._position)
        self._text, self._position = "".join([self._text[self._position :], *more]), 0
        return True

    def _malformed(self, what: str, position: int | None = None) -> Malformed:
        until = self._position if position is None else position
        line = self._lines_before + self._text.count("\n", 0, until) + 1
        return Malformed(f"{what} on line {line:,}")
