"""Names a library's functions that it does not export, from the full symbol table in its file."""

import os
import struct

from .library import Library

_HEADER = struct.Struct("=40xQ12xH")  # the section headers' offset and number
_SECTION = struct.Struct("=4xI16xQQI20x")  # type, offset, size, and the section of its names
_SYMBOL = struct.Struct("=I4xQ8x")  # name, address
_ADDRESS_IN_SYMBOL = 8
_SHT_SYMTAB = 2
_MAX_NAME_BYTES = 4096


class SymbolTable:
    def __init__(self, library: Library) -> None:
        """Raises LookupError for a library that has been stripped."""
        self._path, self._base = library.name, library.areas()[0].start
        offset, count = _HEADER.unpack(self._read(0, _HEADER.size))
        sections = list(_SECTION.iter_unpack(self._read(offset, count * _SECTION.size)))
        tables = [each for each in sections if each[0] == _SHT_SYMTAB]
        if not tables:
            raise LookupError(f"{os.path.basename(self._path)} has been stripped of its symbols")
        _, start, size, names = tables[0]
        self._symbols, self._names_start = self._read(start, size), sections[names][1]

    def name_of(self, address: int) -> str:
        """Returns the mangled name of the function at this address, or ""."""
        if address < self._base:
            return ""
        wanted, at = struct.pack("=Q", address - self._base), -1
        while (at := self._symbols.find(wanted, at + 1)) >= 0:
            if at % _SYMBOL.size == _ADDRESS_IN_SYMBOL:
                name, _ = _SYMBOL.unpack_from(self._symbols, at - _ADDRESS_IN_SYMBOL)
                text = self._read(self._names_start + name, _MAX_NAME_BYTES)
                return text.partition(b"\0")[0].decode(errors="replace")
        return ""

    def _read(self, offset: int, size: int) -> bytes:
        with open(self._path, "rb") as file:
            file.seek(offset)
            return file.read(size)
