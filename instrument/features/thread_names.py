"""Notes the names of Python's threads, so that one that holds the GIL can be named."""

import sys

from .. import notes
from ..lifecycle.import_watch import ImportWatch
from ..lifecycle.shield import AfterCall

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# A server may start a thread for each request, and the room for notes is limited.
_MAX_THREADS = 512
_MAX_NAME_LENGTH = 60

_noted = 0


def switch_on() -> None:
    global _noted
    _noted = 0
    _import_watch.install()


def switch_off() -> None:
    _import_watch.uninstall()
    _starting.uninstall()


def _follow_threads(name: str) -> None:
    threading: Any = sys.modules[name]
    # The program may have a module of its own by that name.
    if "_set_native_id" in vars(getattr(threading, "Thread", object)):
        _starting.install(threading.Thread)
        for thread in threading._active.copy().values():
            _note(thread)


def _note(thread: object) -> None:
    global _noted
    fields = vars(thread)  # a subclass's properties would be the program's own code
    if _noted < _MAX_THREADS and type(name := fields.get("_name")) is str:
        _noted += 1
        notes.add(f"thread {fields.get('_native_id')}", name[:_MAX_NAME_LENGTH])


_starting = AfterCall("_set_native_id", _note)  # each new thread calls it before it runs
_import_watch = ImportWatch(("threading",), _follow_threads)
