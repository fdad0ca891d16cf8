"""A set of slots to redirect, and to put back."""

from . import _native
from .library import Slot, read_pointer


class Patches:
    def __init__(self) -> None:
        self._replacements: dict[int, int] = {}
        self._originals: dict[int, int] = {}
        self._read_only: dict[int, bool] = {}

    def add(self, slot: Slot, replacement: int) -> None:
        self._replacements[slot.address] = replacement
        self._read_only[slot.address] = _native.is_read_only(slot.address)

    def apply(self) -> None:
        """All or nothing. Does nothing if they are in place already."""
        if self._originals:
            return
        try:
            for address, replacement in self._replacements.items():
                original = read_pointer(address)
                _native.write_slot(address, replacement, self._read_only[address])
                self._originals[address] = original
        except OSError:
            self.revert()
            raise

    def revert(self) -> None:
        while self._originals:
            address, original = self._originals.popitem()
            # Another tool may have taken the slot since; ours then stays in its chain, idle.
            if read_pointer(address) == self._replacements[address]:
                _native.write_slot(address, original, self._read_only[address])
