"""A set of slots to redirect, and to put back."""

import os

from .. import _native
from .library import Slot, read_pointer

_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")


class Patches:
    def __init__(self) -> None:
        self._replacements: dict[int, int] = {}
        self._originals: dict[int, int] = {}
        self._is_read_only: dict[int, bool] = {}  # by page

    def add(self, slot: Slot, replacement: int) -> None:
        self._replacements[slot.address] = replacement
        if (page := slot.address & -_PAGE_BYTES) not in self._is_read_only:
            self._is_read_only[page] = _native.slots.is_read_only(slot.address)

    def replacement(self, slot: Slot) -> int:
        """Returns what has been added for a slot, or 0, so that a further hook can call it."""
        return self._replacements.get(slot.address, 0)

    def apply(self) -> None:
        """Redirects all the slots in the order of adding, or none. Does nothing a second time."""
        if not self._originals:
            # Noted first, so that an interrupt half way leaves something to revert.
            self._originals = {address: read_pointer(address) for address in self._replacements}
            try:
                self._write(self._replacements)
            except OSError:
                self.revert()
                raise

    def revert(self) -> None:
        # Another tool may have taken a slot since; ours then stays in its chain, idle.
        still_ours = {
            address: original
            for address, original in reversed(self._originals.items())
            if read_pointer(address) == self._replacements[address]
        }
        self._write(still_ours)
        self._originals = {}

    def _write(self, values: dict[int, int]) -> None:
        """Writes the slots. A page may hold hundreds of them, and is made writable once."""
        unlocked = []
        try:
            for page in {address & -_PAGE_BYTES for address in values}:
                if self._is_read_only[page]:
                    _native.slots.set_writable(page, True)
                    unlocked.append(page)
            for address, value in values.items():
                _native.slots.write_slot(address, value)
        finally:
            for page in unlocked:
                _native.slots.set_writable(page, False)
