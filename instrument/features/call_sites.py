"""Call sites: where CPython keeps its frames, and whose code is whose."""

import atexit
import os
import sys

from .. import _native
from ..frameworks import PACKAGES
from ..lifecycle.shield import shielded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

# The fields of FrameLayout in native/call_sites/python_frames.h, for 64-bit builds with a GIL.
_LAYOUTS = {
    (3, 10): (0, 24, 24, 32, 96, 0, 352, 0, 104, 40, 120, 48, 72),
    (3, 11): (56, 8, 48, 32, 56, 69, 72, 184, 112, 72, 136, 48, 72),
    (3, 12): (56, 0, 8, 0, 56, 70, 72, 192, 112, 68, 136, 40, 56),
    (3, 13): (0, 72, 8, 0, 56, 70, 72, 200, 112, 68, 136, 40, 56),
    (3, 14): (0, 72, 8, 0, 56, 74, 80, 208, 112, 68, 136, 40, 56),
}

# The site is the innermost frame of the highest rank. A file that no rule names is the user's own.
_MACHINERY, _INSTALLED, _OWN = 1, 2, 3
_EDGE = "\0"  # stands for either end of a path
_GENERATED = ("<frozen ", "<eval_with_key>", "<__array_function__", "__init__" + _EDGE)

_has_passed = False
_is_exiting = False


def switch_on() -> None:
    """Raises, with the cause, if the frames cannot be read."""
    global _has_passed
    if not _has_passed:
        _self_test()
        _has_passed = True
        for part, rank in _rules():
            _add_rule(part, rank)
        atexit.register(_before_exit)
    _native.sites.switch(not _is_exiting)


def skip_package(name: str) -> None:
    """For a framework, which may run from a checkout."""
    if file := getattr(sys.modules.get(name), "__file__", None):
        _add_rule(f"{_EDGE}{os.path.dirname(file)}/", _MACHINERY)


@shielded
def _before_exit() -> None:
    global _is_exiting
    _is_exiting = True
    _native.sites.switch(False)
    _native.sites.wait_for_readers()


def _add_rule(part: str, rank: int) -> None:
    _native.sites.add_rule(_encoded(part), rank)


def _rules() -> "Iterator[tuple[str, int]]":
    """The one that reaches furthest into a path decides."""
    for package in os.environ.get("OPPROF_OWN_CODE", "").replace(",", " ").split():
        yield f"-packages/{package}/", _OWN
    for start in (*_GENERATED, "<opprof agent>/"):
        yield _EDGE + start, _MACHINERY
    if standard_file := getattr(os, "__file__", None):
        yield f"{_EDGE}{os.path.dirname(standard_file)}/", _MACHINERY
    for part in ("/opprof/instrument/", "/torchinductor_"):
        yield part, _MACHINERY
    for package in PACKAGES:
        yield f"-packages/{package}/", _MACHINERY
    for part in ("/site-packages/", "/dist-packages/", "/.local/bin/", "/usr/local/bin/"):
        yield part, _INSTALLED
    # What merely starts an installed program would otherwise be the site of all its ops.
    if (scripts := os.path.dirname(sys.executable or "")).endswith("/bin"):
        yield f"{_EDGE}{scripts}/", _INSTALLED
    if any("from multiprocessing." in argument for argument in sys.orig_argv):
        yield f"{_EDGE}<string>", _INSTALLED


def _self_test() -> None:
    version = sys.version_info[:2]
    if version not in _LAYOUTS:
        raise LookupError("opprof does not know the frames of this version of Python")
    _native.sites.set_layout(b"".join(n.to_bytes(4, sys.byteorder) for n in _LAYOUTS[version]))
    function_type: Any = type(_call_probe)
    for filename in ("/plain.py", "/é.py", "/模型\udcff.py", "/🙂.py"):
        code = _call_probe.__code__.replace(co_filename=filename)
        renamed = function_type(code, globals())
        # From a generator and through C, as each gives frames of another kind.
        if not all(next(map(renamed, [each])) for each in [filename]):
            raise RuntimeError("this build of Python lays out its frames in an unknown way")


def _call_probe(argument: object) -> bool:
    return _callers_are_read_right(id(argument))


def _callers_are_read_right(callers_argument: int) -> bool:
    # Each has its file, line, instruction, and the addresses of its code and its first variable.
    read = _native.sites.checked_frames()[1:4]
    expected = [
        (_encoded(frame.f_code.co_filename), frame.f_lineno, frame.f_lasti, id(frame.f_code))
        for frame in (sys._getframe(1), sys._getframe(2), sys._getframe(3))
    ]
    return [each[:4] for each in read] == expected and read[0][4] == callers_argument


def _encoded(path: str) -> bytes:
    return path.encode("utf-8", "surrogateescape")
