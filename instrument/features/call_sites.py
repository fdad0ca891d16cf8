"""Call sites: where CPython keeps its frames, and whose code is whose."""

import atexit
import os
import sys

from .. import _native
from ..frameworks import PACKAGES
from ..installed import installed_by
from ..lifecycle.shield import AfterCall, shielded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

# Byte offsets in 64-bit builds with a GIL. The rows are the fields of FrameLayout, in its order
# (native/call_sites/python_frames.h), and the columns are these versions.
_VERSIONS = ((3, 10), (3, 11), (3, 12), (3, 13), (3, 14), (3, 15))
_OFFSETS = {
    "state_cframe": (0, 56, 56, 0, 0, 0),
    "current_frame": (24, 8, 0, 72, 72, 72),
    "frame_previous": (24, 48, 8, 8, 8, 8),
    "frame_code": (32, 32, 0, 0, 0, 0),
    "frame_position": (96, 56, 56, 56, 56, 56),
    "frame_owner": (0, 69, 70, 70, 74, 74),
    "frame_locals": (352, 72, 72, 72, 80, 80),
    "code_instructions": (0, 184, 192, 200, 208, 208),
    "code_filename": (104, 112, 112, 112, 112, 112),
    "code_first_line": (40, 72, 68, 68, 68, 68),
    "code_line_table": (120, 136, 136, 136, 136, 136),
    "ascii_letters": (48, 48, 40, 40, 40, 40),
    "other_letters": (72, 72, 56, 56, 56, 56),
}
_LAYOUTS = dict(zip(_VERSIONS, zip(*_OFFSETS.values(), strict=True), strict=True))

# The site is the innermost frame of the highest rank. A file that no rule names is the user's own.
_FRAMEWORK, _INSTALLED, _OWN = 1, 2, 3
_EDGE = "\0"  # stands for either end of a path
_GENERATED = ("<frozen ", "<eval_with_key>", "<__array_function__", "__init__" + _EDGE)

_has_passed_self_test = False
_is_exiting = False
_read_dist_infos: set[str] = set()
_libraries: set[str] = set()  # the folders and files of those outside site-packages


def switch_on() -> None:
    """Starts recording each op's line. Raises if this Python's frames cannot be read."""
    prepare()
    # Python lists a folder before it imports from it, however late that joined sys.path.
    _listing.install(sys.modules["_frozen_importlib_external"].FileFinder)
    for finder in sys.path_importer_cache.copy().values():
        _skip_libraries(finder)
    _native.sites.switch(not _is_exiting)


def switch_off() -> None:
    _native.sites.switch(False)
    _listing.uninstall()


def prepare() -> None:
    """Tells the native code how to read this Python's frames. Raises if they cannot be read."""
    global _has_passed_self_test
    if not _has_passed_self_test:
        _self_test()
        _has_passed_self_test = True
        for part, rank in _rules():
            _add_rule(part, rank)
        atexit.register(_before_exit)


def skip_package(name: str) -> None:
    """Keeps a framework's own lines from being call sites, wherever it is installed."""
    if file := getattr(sys.modules.get(name), "__file__", None):
        _add_rule(f"{_EDGE}{os.path.dirname(file)}/", _FRAMEWORK)


def skip_generated(folder: str) -> None:
    """Keeps a compiler's files from being call sites, unless the program is in their folder too."""
    if not os.path.abspath(sys.path[0] if sys.path else "").startswith(folder):
        _add_rule(f"{_EDGE}{folder}/", _FRAMEWORK)


def is_installed(path: str) -> bool:
    return "-packages/" in path or path.startswith(tuple(_libraries))


def _skip_libraries(finder: object) -> None:
    """Ranks the libraries in an import finder's folder as those in site-packages are ranked."""
    if type(finder) is not sys.modules["_frozen_importlib_external"].FileFinder:
        return
    folder, names = vars(finder)["path"].rstrip("/"), vars(finder)["_path_cache"]
    if folder.endswith(("/site-packages", "/dist-packages")):
        return
    dist_infos = {f"{folder}/{name}" for name in names if name.endswith(".dist-info")}
    for dist_info in dist_infos - _read_dist_infos:
        for entry in installed_by(dist_info):
            path, package = f"{folder}/{entry}", entry.removesuffix("/")
            if package not in _own_packages():
                _libraries.add(path)
                part = _EDGE + path + ("" if entry.endswith("/") else _EDGE)
                _add_rule(part, _FRAMEWORK if package in PACKAGES else _INSTALLED)
        _read_dist_infos.add(dist_info)


_listing = AfterCall("_fill_cache", _skip_libraries)


def _own_packages() -> list[str]:
    return os.environ.get("OPPROF_OWN_CODE", "").replace(",", " ").split()


@shielded
def _before_exit() -> None:
    global _is_exiting
    _is_exiting = True
    _native.sites.switch(False)
    _native.sites.wait_for_readers()


def _add_rule(part: str, rank: int) -> None:
    _native.sites.add_rule(_encoded(part), rank)


def _rules() -> "Iterator[tuple[str, int]]":
    """Yields parts of paths with their ranks. The part that reaches furthest into a path wins."""
    for package in _own_packages():
        yield f"-packages/{package}/", _OWN
    for start in (*_GENERATED, "<opprof agent>/"):
        yield _EDGE + start, _FRAMEWORK
    if standard_file := getattr(os, "__file__", None):
        yield f"{_EDGE}{os.path.dirname(standard_file)}/", _FRAMEWORK
    for part in ("/opprof/instrument/", "/torchinductor_"):
        yield part, _FRAMEWORK
    for package in PACKAGES:
        yield f"-packages/{package}/", _FRAMEWORK
    for part in ("/site-packages/", "/dist-packages/", "/.local/bin/", "/usr/local/bin/"):
        yield part, _INSTALLED
    # A console script would otherwise be the call site of all its program's ops.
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
    # Each frame has its file, line and instruction, and the addresses of its code and first local.
    read = _native.sites.checked_frames()[1:4]
    expected = [
        (_encoded(frame.f_code.co_filename), frame.f_lineno, frame.f_lasti, id(frame.f_code))
        for frame in (sys._getframe(1), sys._getframe(2), sys._getframe(3))
    ]
    return [each[:4] for each in read] == expected and read[0][4] == callers_argument


def _encoded(path: str) -> bytes:
    return path.encode("utf-8", "surrogateescape")
