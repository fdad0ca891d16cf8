"""Finds the Python in a process, and checks that it is one that opprof can attach to."""

from __future__ import annotations

import re
from collections.abc import Sequence

from opprof import procfs
from opprof.errors import OpprofError
from opprof.procfs import Mapping, Memory
from opprof.target.attach.symbols import Image, images

OLDEST, NEWEST = (3, 10), (3, 15)

_PYTHON_FILE = re.compile(r"(?:lib)?(?:python|pypy)(\d\.\d+)?")
_C_LIBRARY = re.compile(r"lib(c|pthread)(\.so\.\d|-2\.\d+\.so)")
_ELF_64 = b"\x7fELF\x02"
_MACHINE_OFFSET, _MACHINE_X86_64 = 18, 62
_TYPE_FLAGS_OFFSET, _TYPE_IS_READY = 168, 1 << 12
_LAUNCH_INSTEAD = "Start the program with `opprof top -- COMMAND` instead."


class NotPythonError(OpprofError):
    pass


class NotNowError(OpprofError):
    """A temporary failure: the same attempt may succeed in a moment."""


def looks_like_python(maps: Sequence[Mapping]) -> bool:
    """Judges by the mapped files' names, which needs less permission than reading memory."""
    return any(_PYTHON_FILE.match(each.name) or ".cpython-" in each.name for each in maps)


class Interpreter:
    """The CPython in a process. Raises OpprofError unless it is supported and has started."""

    def __init__(self, pid: int, memory: Memory) -> None:
        self._pid = pid
        self._memory = memory
        self.maps = procfs.mappings(pid)
        executable = procfs.read_link(f"{pid}/exe")
        # Like the loader, search the executable first, as it may hold copies of variables.
        heads = images(self.maps, lambda each: each.path == executable)
        heads += images(self.maps, lambda each: bool(_PYTHON_FILE.match(each.name)))
        if not self._all_x86_64(heads):
            if not looks_like_python(self.maps):
                raise self._not_python()
            raise OpprofError(
                f"process {pid} is not a 64-bit x86 program, and opprof attaches to those only. "
                "Run the program on a 64-bit Python."
            )
        self._images = [Image(memory, head) for head in heads]
        self.version = self._supported_version(heads)
        # Of several copies of the C library, the program's own is the highest.
        c_libraries = images(self.maps, lambda each: bool(_C_LIBRARY.fullmatch(each.name)))[::-1]
        self._c_images = [Image(memory, head) for head in c_libraries]
        self._require_started()

    def python_function(self, name: str) -> int:
        return self._require(name, self._images)

    def c_function(self, name: str) -> int:
        return self._require(name, self._c_images)

    def _require(self, name: str, among: Sequence[Image]) -> int:
        if address := _find(name, among):
            return address
        raise OpprofError(
            f"process {self._pid} has no function {name}. opprof attaches to CPython on glibc, "
            f"not on musl or linked statically. {_LAUNCH_INSTEAD}"
        )

    def _all_x86_64(self, heads: Sequence[Mapping]) -> bool:
        return all(
            self._memory.read(head.start, len(_ELF_64)) == _ELF_64
            and self._memory.number(head.start + _MACHINE_OFFSET, 2) == _MACHINE_X86_64
            for head in heads
        )

    def _supported_version(self, heads: Sequence[Mapping]) -> tuple[int, int]:
        def has(name: str) -> bool:
            return bool(_find(name, self._images))

        if not has("Py_AddPendingCall"):
            if any("pypy" in head.name for head in heads):
                raise self._unsupported("PyPy")
            raise self._not_python()
        if has("_Py_DecRefShared"):
            raise self._unsupported("a free-threaded Python")
        if address := _find("Py_Version", self._images):
            minor, major = self._memory.read(address + 2, 2)
        elif has("Py_NewRef"):  # which came one version before Py_Version
            major, minor = OLDEST
        else:
            named = [found[1] for head in heads if (found := _PYTHON_FILE.match(head.name))]
            raise self._unsupported(f"Python {next(filter(None, named), 'before 3.10')}")
        if not major:
            raise self._still_starting()
        if (major, minor) > NEWEST:
            raise self._unsupported(f"Python {major}.{minor}")
        return major, minor

    def _require_started(self) -> None:
        """Checks that Python has started. No function may be called until the loader is done."""
        flags = self._memory.number(self.python_function("PyType_Type") + _TYPE_FLAGS_OFFSET)
        if not flags & _TYPE_IS_READY:
            raise self._still_starting()

    def _still_starting(self) -> OpprofError:
        return NotNowError(f"process {self._pid} has not started its Python. Attach when it has.")

    def _not_python(self) -> OpprofError:
        return NotPythonError(
            f"process {self._pid} ({procfs.status(self._pid)['Name']}) is not Python, and has no "
            "Python process under it. `opprof top` alone lists the ones to choose from."
        )

    def _unsupported(self, what: str) -> OpprofError:
        return OpprofError(
            f"process {self._pid} runs {what}, and opprof attaches to CPython "
            "{}.{} to {}.{} with the GIL. Run the program on one of those.".format(*OLDEST, *NEWEST)
        )


def _find(name: str, among: Sequence[Image]) -> int:
    return next(filter(None, (image.find(name) for image in among)), 0)
