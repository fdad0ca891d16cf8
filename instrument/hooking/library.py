"""A shared library that the program has loaded: its symbols, and the slots of its GOT."""

import ctypes
import functools
import os
import struct
from collections.abc import Iterator
from typing import NamedTuple

from .. import _native

_RTLD_DI_LINKMAP = 2
_LINK_MAP_DYNAMIC = 16  # the offset of l_ld, after the base and the path
_DT_PLTRELSZ, _DT_STRTAB, _DT_SYMTAB, _DT_RELA, _DT_RELASZ, _DT_JMPREL = 2, 5, 6, 7, 8, 23
_DT_RELACOUNT = 0x6FFFFFF9
_RELOCATION = struct.Struct("=QIIq")  # offset, type, symbol, addend
_SYMBOL_SIZE = 24
_ELF_HEADER = struct.Struct("=4s28xQ16xH")  # magic, and the program headers' offset and number
_PROGRAM_HEADER = struct.Struct("=II8xQ8xQQ8x")  # type, flags, address, size in file and in memory
_PT_LOAD, _PF_R = 1, 4
CODE, DATA = 1, 2  # the flags of areas that are executable, and that are loaded as writable

# PyDLL keeps the GIL. Beside a busy thread, each of thousands of calls would wait 5 ms for it.
_loader = ctypes.PyDLL(None)
_loader.dlsym.argtypes = (ctypes.c_void_p, ctypes.c_char_p)
_loader.dlsym.restype = ctypes.c_void_p


@functools.cache
def _string_type() -> type[ctypes.Structure]:
    """Made only when needed: from Python 3.14, the first Structure adds to sys.modules."""

    class String(ctypes.Structure):
        _fields_ = (("text_and_size", ctypes.c_size_t * 2), ("short", ctypes.c_char * 16))

    return String


class Slot(NamedTuple):
    symbol: str
    address: int


class Area(NamedTuple):
    start: int
    zeroed_from: int  # where .bss begins
    end: int


def read_pointer(address: int) -> int:
    return ctypes.c_size_t.from_address(address).value


class Library:
    def __init__(self, name: str) -> None:
        """Opens a library that the program has loaded. Raises OSError for any other."""
        self.name = name
        self._library = ctypes.PyDLL(name, os.RTLD_NOLOAD | os.RTLD_LAZY)
        link_map = ctypes.c_size_t()
        handle = ctypes.c_void_p(self._library._handle)
        if _loader.dlinfo(handle, _RTLD_DI_LINKMAP, ctypes.byref(link_map)) != 0:
            raise OSError(f"the loader does not describe {name}")
        self._base = read_pointer(link_map.value)
        self._dynamic_address = read_pointer(link_map.value + _LINK_MAP_DYNAMIC)
        self._dynamic: dict[int, int] = {}
        self._tables: dict[int, list[tuple[bytes, int]]] = {}
        entry = self._dynamic_address
        while tag := read_pointer(entry):
            self._dynamic[tag] = read_pointer(entry + 8)
            entry += 16

    @classmethod
    def if_loaded(cls, name: str) -> "Library | None":
        try:
            return cls(name)
        except OSError:
            return None

    def find(self, symbol: str) -> int:
        """Returns the symbol's address in this library or its dependencies, or 0."""
        return _loader.dlsym(self._library._handle, symbol.encode()) or 0

    def require(self, symbol: str) -> int:
        if address := self.find(symbol):
            return address
        raise LookupError(f"{self.name} has no {self.demangle(symbol)}")

    def require_slot(self, symbol: str) -> Slot:
        for slot in self.call_slots((symbol,)):
            return slot
        raise LookupError(f"{self.name} does not call {self.demangle(symbol)} through a slot")

    def describe(self, method: str, fields: bytes) -> bytes:
        """Calls a method that returns a short std::string, on an object with these first bytes."""
        function = ctypes.PYFUNCTYPE(_string_type(), ctypes.c_char_p)(self.require(method))
        return bytes(function(fields.ljust(64, b"\0")).short)

    def callee(self, slot: Slot) -> int:
        """The function that a call through the slot reaches, or 0.

        A slot that was never called still points at the library's own lazy-binding stub.
        """
        bound = read_pointer(slot.address)
        if not self._base <= bound < self._dynamic_address:
            return bound
        return _loader.dlsym(None, slot.symbol.encode()) or self.find(slot.symbol)

    def call_slots(self, prefixes: tuple[str, ...]) -> Iterator[Slot]:
        """The slots of the functions whose mangled names start so."""
        return self._slots(self._address(_DT_JMPREL), self._dynamic.get(_DT_PLTRELSZ, 0), prefixes)

    def data_slots(self, prefixes: tuple[str, ...]) -> Iterator[Slot]:
        """The slots that hold the addresses of the variables whose mangled names start so."""
        without_symbols = self._dynamic.get(_DT_RELACOUNT, 0) * _RELOCATION.size
        size = self._dynamic.get(_DT_RELASZ, 0) - without_symbols
        return self._slots(self._address(_DT_RELA) + without_symbols, size, prefixes)

    def areas(self, only: int = _PF_R) -> list[Area]:
        """Returns the library's readable ELF segments that have one of these flags."""
        header = ctypes.string_at(self._base, _ELF_HEADER.size)
        magic, offset, count = _ELF_HEADER.unpack(header)
        if magic != b"\x7fELF":
            raise LookupError(f"{self.name} does not begin with its header")
        table = ctypes.string_at(self._base + offset, count * _PROGRAM_HEADER.size)
        return [
            Area(self._base + start, self._base + start + stored, self._base + start + size)
            for kind, flags, start, stored, size in _PROGRAM_HEADER.iter_unpack(table)
            if kind == _PT_LOAD and flags & _PF_R and flags & only
        ]

    def demangle(self, symbol: str) -> str:
        if not symbol.startswith("_Z"):
            return symbol
        demangler = getattr(self._library, "__cxa_demangle")
        demangler.restype = ctypes.c_void_p
        text = demangler(symbol.encode(), None, None, None)
        if not text:
            return symbol
        try:
            return ctypes.string_at(text).decode()
        finally:
            _native.slots.free(text)

    def _address(self, tag: int) -> int:
        # glibc has added the base to these entries; other loaders have not.
        value = self._dynamic.get(tag, 0)
        return value if value >= self._base else value + self._base

    def _slots(self, table: int, size: int, prefixes: tuple[str, ...]) -> Iterator[Slot]:
        if table not in self._tables:
            self._tables[table] = self._read_table(table, size)
        wanted = tuple(prefix.encode() for prefix in prefixes)
        for name, offset in self._tables[table]:
            if name.startswith(wanted):
                yield Slot(name.decode(), self._base + offset)

    def _read_table(self, table: int, size: int) -> list[tuple[bytes, int]]:
        """Symbol names with the offsets of their slots."""
        symbols, strings = self._address(_DT_SYMTAB), self._address(_DT_STRTAB)
        word_at, text_at = ctypes.c_uint32.from_address, ctypes.c_char_p
        return [
            (text_at(strings + word_at(symbols + symbol * _SYMBOL_SIZE).value).value or b"", offset)
            for offset, _, symbol, _ in _RELOCATION.iter_unpack(ctypes.string_at(table, size))
        ]
