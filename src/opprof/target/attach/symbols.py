"""Looks up exported symbols in a process's memory.

The files are not used: they may have been replaced since, may be in another mount namespace, and
may be links that another user has planted.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Sequence

from opprof.procfs import Mapping, Memory

_PROGRAM_HEADER = struct.Struct("<IIQQQQQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_PT_LOAD, _PT_DYNAMIC = 1, 2
_DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_GNU_HASH = 4, 5, 6, 0x6FFFFEF5
_MAX_TABLE_ENTRIES = 4096


def images(maps: Sequence[Mapping], wanted: Callable[[Mapping], bool]) -> list[Mapping]:
    """Returns the first mapping of each wanted file that is loaded as code."""
    heads: dict[str, Mapping] = {}
    loaded: dict[Mapping, None] = {}
    for mapping in filter(wanted, maps):
        if mapping.offset == 0:
            heads[mapping.path] = mapping
        if "x" in mapping.permissions and mapping.path in heads:
            loaded[heads[mapping.path]] = None
    return list(loaded)


class Image:
    """A loaded 64-bit ELF file. Raises OSError if its tables are invalid."""

    def __init__(self, memory: Memory, head: Mapping) -> None:
        self._memory = memory
        table, count = memory.number(head.start + 32), memory.number(head.start + 56, 2)
        content = memory.read(head.start + table, count * _PROGRAM_HEADER.size)
        starts = [(kind, start) for kind, _, _, start, *_ in _PROGRAM_HEADER.iter_unpack(content)]
        self._bias = head.start - min((at for kind, at in starts if kind == _PT_LOAD), default=0)
        self._tables: dict[int, int] = {}
        for dynamic in (self._bias + at for kind, at in starts if kind == _PT_DYNAMIC):
            for entry in range(dynamic, dynamic + 16 * _MAX_TABLE_ENTRIES, 16):
                if not (tag := memory.number(entry)):
                    break
                # glibc has added the bias to these entries; other loaders have not.
                value = memory.number(entry + 8)
                self._tables[tag] = value if value >= self._bias else value + self._bias

    def find(self, name: str) -> int:
        """Returns the address of a symbol that this file defines, or 0."""
        if _DT_SYMTAB not in self._tables or _DT_STRTAB not in self._tables:
            return 0
        wanted = name.encode() + b"\0"
        for index in self._candidates(name.encode()):
            entry = self._memory.read(self._tables[_DT_SYMTAB] + index * _SYMBOL.size, _SYMBOL.size)
            text, _, _, section, value, _ = _SYMBOL.unpack(entry)
            if (
                section
                and self._memory.read(self._tables[_DT_STRTAB] + text, len(wanted)) == wanted
            ):
                return self._bias + int(value)
        return 0

    def _candidates(self, name: bytes) -> Iterator[int]:
        if _DT_GNU_HASH in self._tables:
            return self._in_gnu_table(self._tables[_DT_GNU_HASH], name)
        if _DT_HASH in self._tables:
            return self._in_classic_table(self._tables[_DT_HASH], name)
        return iter(())

    def _in_gnu_table(self, table: int, name: bytes) -> Iterator[int]:
        bucket_count, unhashed, filter_words = struct.unpack("<III", self._memory.read(table, 12))
        code = 5381
        for byte in name:
            code = (code * 33 + byte) & 0xFFFFFFFF
        buckets = table + 16 + 8 * filter_words
        first = self._memory.number(buckets + 4 * (code % (bucket_count or 1)), 4)
        for index in range(first, first + _MAX_TABLE_ENTRIES) if first else ():
            stored = self._memory.number(buckets + 4 * (bucket_count + index - unhashed), 4)
            if stored | 1 == code | 1:
                yield index
            if stored & 1:
                return

    def _in_classic_table(self, table: int, name: bytes) -> Iterator[int]:
        bucket_count = self._memory.number(table, 4)
        code = 0
        for byte in name:
            code = (code << 4) + byte
            code = (code ^ (code & 0xF0000000) >> 24) & 0x0FFFFFFF
        index = self._memory.number(table + 8 + 4 * (code % (bucket_count or 1)), 4)
        for _ in range(_MAX_TABLE_ENTRIES):
            if not index:
                return
            yield index
            index = self._memory.number(table + 8 + 4 * (bucket_count + index), 4)
