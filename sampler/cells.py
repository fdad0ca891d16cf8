"""Names the lines of notebooks, from the notes that instrument/features/cells.py writes.

A Jupyter kernel compiles a cell as a file that does not exist, such as
/tmp/ipykernel_41/3135714596.py. As it is read, that path is replaced by one that holds the cell's
number, so every record and snapshot has the number.
"""

from __future__ import annotations

import mmap
import re
import zlib
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakValueDictionary

from opprof.instrument.note_layout import NOTE_SEPARATOR
from opprof.model.breakdowns import BREAKDOWN_KINDS, NO_VALUE
from opprof.model.lines import cell_path, is_cell
from opprof.sampler.segment.mapping import Segment, decode

# These run the cells. One of their lines is found only if no cell is on the stack.
_SHELLS_LINE = re.compile(
    r"-packages/(IPython|ipykernel|jupyter_client|prompt_toolkit|tornado|traitlets|zmq)/"
    r"|/(ipykernel_launcher\.py|bin/ipython3?):\d+$"
)
_NOTES_WITH_LINES = ("compiled", "graph_break", "kernel")


@dataclass
class _Cell:
    file: str  # what Python calls it, which has a hash of the text
    text: str
    number: int = 0  # that of its latest run

    @cached_property
    def path(self) -> str:
        """It stays the same if the cell is run again, because lines and stacks are joined by it."""
        digest = f"{zlib.crc32(self.file.encode()):08x}"
        path = self.file if is_cell(self.file) else cell_path(self.number, digest)
        _by_path[path] = self
        return path


# The cells of the segments that are open. A kernel and its forked children share theirs.
_by_file: WeakValueDictionary[str, _Cell] = WeakValueDictionary()
_by_path: WeakValueDictionary[str, _Cell] = WeakValueDictionary()


def numbered_path(file: str) -> str:
    """Returns a cell's path with its number, and any other path as it is."""
    cell = _by_file.get(file)
    return cell.path if cell else file


def numbered_site(site: str) -> str:
    file, colon, line = site.rpartition(":")
    return numbered_path(file) + colon + line


def cell_lines(path: str) -> list[str]:
    """Returns no lines unless the path is that of a cell whose text is known."""
    cell = _by_path.get(path)
    return cell.text.split("\n") if cell and cell.text else []


def renumber_cells() -> None:
    """Makes the segments that are opened from now on use each cell's latest number."""
    _by_file.clear()


class SegmentWithCells(Segment):
    """A segment whose lines in notebooks have the numbers of their cells."""

    def __init__(self, memory: mmap.mmap | memoryview) -> None:
        super().__init__(memory)
        self._cells: dict[str, _Cell] = {}
        self._all_notes: list[tuple[str, str]] = []
        self._other_notes: list[tuple[str, str]] = []

    def notes(self) -> list[tuple[str, str]]:
        if (notes := super().notes()) is not self._all_notes:
            self._all_notes = notes
            for key, value in notes:
                if key == "cell":
                    self._learn(value)
            self._other_notes = [
                (key, self._with_numbers(value) if key in _NOTES_WITH_LINES else value)
                for key, value in notes
                if key != "cell"
            ]
        return self._other_notes

    def breakdown_value(self, index: int) -> tuple[int, bytes] | None:
        found = super().breakdown_value(index)
        if found is None or BREAKDOWN_KINDS[found[0]] != "site":
            return found
        self.notes()
        site = decode(found[1])
        if self._cells and _SHELLS_LINE.search(site):
            return found[0], NO_VALUE.encode()
        numbered = self._numbered(site)
        return found if numbered == site else (found[0], numbered.encode())

    def _numbered(self, site: str) -> str:
        file, _, line = site.rpartition(":")
        return f"{self._cells[file].path}:{line}" if file in self._cells else site

    def _with_numbers(self, note: str) -> str:
        return NOTE_SEPARATOR.join(map(self._numbered, note.split(NOTE_SEPARATOR)))

    def _learn(self, note: str) -> None:
        number, _, rest = note.partition(NOTE_SEPARATOR)
        file, _, text = rest.partition(NOTE_SEPARATOR)
        if file and number.isdecimal() and len(number) < 10:
            if file not in self._cells:
                self._cells[file] = _by_file.setdefault(file, _Cell(file, text))
            self._cells[file].number = max(self._cells[file].number, int(number))
