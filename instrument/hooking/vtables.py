"""Finds the vtables of a stripped C++ library, from the type information that it keeps."""

import ctypes
from collections import defaultdict

from .library import CODE, DATA, Library

_WORD = 8
_ONE_BASE = "_ZTVN10__cxxabiv120__si_class_type_infoE"
_SEVERAL_BASES = "_ZTVN10__cxxabiv121__vmi_class_type_infoE"
_NO_BASE = "_ZTVN10__cxxabiv117__class_type_infoE"
_IS_VIRTUAL = 1


class Classes:
    """A library's classes, read from its own mapped memory as the Itanium C++ ABI lays it out."""

    def __init__(self, library: Library) -> None:
        self._base, self._code = library.areas()[0].start, library.areas(CODE)
        data = library.areas(DATA)[0]  # constants come first
        self.start, self.end = data.start // _WORD * _WORD, data.zeroed_from // _WORD * _WORD
        stored = ctypes.string_at(self.start, self.end - self.start)
        self._words = memoryview(stored).cast("Q").tolist()
        self._names: dict[int, int] = {}
        self._subclasses: dict[int, list[int]] = defaultdict(list)
        self._read_types(library)

    def family(self, mangled_name: str) -> set[int]:
        """Returns the type information of a class and of all that have it as their first base."""
        wanted = mangled_name.encode()
        family = {
            kind for kind, name in self._names.items() if ctypes.c_char_p(name).value == wanted
        }
        pending = list(family)
        while pending:
            subclasses = set(self._subclasses[pending.pop()]) - family
            family |= subclasses
            pending += subclasses
        return family

    def vtables(self, types: set[int], *, functions: int) -> list[int]:
        """Returns these types' vtables that begin with so many of this library's functions."""
        words = self._words
        return [
            self.start + (index + 1) * _WORD
            for index in [index for index, word in enumerate(words[:-functions]) if word in types]
            if words[index - 1] == 0
            and all(map(self._is_code, words[index + 1 : index + 1 + functions]))
        ]

    def _is_code(self, address: int) -> bool:
        return any(area.start <= address < area.end for area in self._code)

    def _read_types(self, library: Library) -> None:
        # Each copy of the C++ runtime in the process has its own, so ask the slots for this one's.
        kinds = {
            self._words[(slot.address - self.start) // _WORD]: slot.symbol
            for slot in library.data_slots((_NO_BASE, _ONE_BASE, _SEVERAL_BASES))
            if self.start <= slot.address < self.end
        }
        words = self._words
        for index in [index for index, word in enumerate(words[:-3]) if word in kinds]:
            if not self._base <= words[index + 1] < self.end:
                continue
            address, kind = self.start + index * _WORD, kinds[words[index]]
            self._names[address] = words[index + 1]
            if kind == _ONE_BASE:
                self._subclasses[words[index + 2]].append(address)
            elif kind == _SEVERAL_BASES:
                bases = words[index + 3 : index + 3 + 2 * (words[index + 2] >> 32)]
                for base, place in zip(bases[::2], bases[1::2], strict=False):
                    if place >> 8 == 0 and not place & _IS_VIRTUAL:
                        self._subclasses[base].append(address)
