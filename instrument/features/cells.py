"""Notes the number and the text of IPython's cells, which are in no file that a reader could open.

See sampler/cells.py.
"""

import sys

from .. import notes
from ..lifecycle.import_watch import ImportWatch
from ..lifecycle.shield import AfterCall
from ..note_layout import NOTE_BYTES, NOTE_SEPARATOR

_COMPILER, _SHELL = "IPython.core.compilerop", "IPython.core.interactiveshell"
# The other notes need room too, and so do the cells that are run from now on.
_MAX_BYTES, _MAX_EARLIER_BYTES = NOTE_BYTES // 2, NOTE_BYTES // 4
_MORE_FOR_NUMBERS = NOTE_BYTES // 8  # for the cells whose text has no room

_noted: dict[str, int] = {}  # the number of each cell, by the file name that its code has
_used_bytes = 0


def begin_epoch() -> None:
    global _used_bytes
    _noted.clear()
    _used_bytes = 0
    _watch.install()
    shell = _member(_member(sys.modules.get(_SHELL), "InteractiveShell"), "_instance")
    _note_cells(_member(shell, "compile"), _MAX_EARLIER_BYTES)


def switch_off() -> None:
    _watch.uninstall()
    _caching.uninstall()


def _follow_compiler(name: str) -> None:
    compiler_type = _member(sys.modules.get(name), "CachingCompiler")
    if _member(compiler_type, "cache") is not None:
        _caching.install(compiler_type)


def _after_caching(compiler: object, *_arguments: object) -> None:
    _note_cells(compiler, _MAX_BYTES)


def _note_cells(compiler: object, max_bytes: int) -> None:
    """Notes the cells that are new or were run again. If room is short, the newest get it."""
    global _used_bytes
    numbers, sources = _member(compiler, "_filename_map"), sys.modules.get("linecache")
    entries = _member(sources, "cache")
    if not isinstance(numbers, dict) or not isinstance(entries, dict):
        return
    new = [(number, path) for path, number in numbers.copy().items() if _noted.get(path) != number]
    for number, path in sorted(new, reverse=True):
        entry = entries.get(path, ())
        # The name is a hash of the text, so a cell that is run again has the same text.
        text = "".join(entry[2]).replace("\0", "") if len(entry) > 2 and path not in _noted else ""
        _noted[path] = number
        for kept, room in ((text, max_bytes), ("", max_bytes + _MORE_FOR_NUMBERS)):
            encoded = NOTE_SEPARATOR.join((str(number), path, kept)).encode("utf-8", "replace")
            if _used_bytes + (size := len(encoded) + len("cell=\0")) <= room:
                _used_bytes += size
                notes.add("cell", encoded.decode())
                break


def _member(owner: object, name: str) -> object:
    """Reads an attribute without running any of the program's code."""
    return getattr(owner, "__dict__", {}).get(name)


_caching = AfterCall("cache", _after_caching)
_watch = ImportWatch((_COMPILER,), _follow_compiler)
