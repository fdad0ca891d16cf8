"""Starts the agent in a process that is already running.

This file is not imported. The attach stub runs its text on a new thread, after that of visits.py,
with a request in PAYLOAD. The request brings the agent's files along, as the process may be unable
to see or read them. The thread ends when the segment is handed over.
"""

import _imp
import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

PACKAGE = "_opprof_agent"
OWN_PACKAGE = "opprof.instrument"  # which the program has if it uses opprof.profile()
PLACE = "/<opprof agent>"  # absolute, or importlib.invalidate_caches would drop its finder
MEMFD_CLOEXEC = 1

new_spec: "type[ModuleSpec]" = sys.modules["_frozen_importlib"].ModuleSpec
visits: "Any" = globals()["visits"]


class Files(list):  # type: ignore[type-arg]
    """A package's search path, with its finder and loader: modules come from memory."""

    def __init__(self, sources: dict[str, str], native: "bytes | None") -> None:
        super().__init__([PLACE])
        self.sources, self.native = sources, native

    def __iter__(self) -> "Iterator[str]":
        sys.path_importer_cache[PLACE] = self  # each time, since programs may clear that cache
        return super().__iter__()

    def find_spec(self, name: str, target: "ModuleType | None" = None) -> "ModuleSpec | None":
        path = name.removeprefix(PACKAGE + ".").replace(".", "/")
        if path == "_native":
            return new_spec(name, self)  # type: ignore[arg-type]
        for file in (f"{path}.py", f"{path}/__init__.py"):
            if file in self.sources:
                spec = new_spec(name, self, origin=file)  # type: ignore[arg-type]
                spec.submodule_search_locations = self if "__init__" in file else None
                return spec
        return None

    def create_module(self, spec: "ModuleSpec") -> "ModuleType | None":
        if spec.origin is not None or self.native is None:
            return None
        module = load_library(spec.name, self.native)
        self.native = None
        return module

    def exec_module(self, module: "ModuleType") -> None:
        assert module.__spec__ is not None
        if (file := module.__spec__.origin) is None:
            _imp.exec_dynamic(module)
        else:
            exec(compile(self.sources[file], f"{PLACE}/{file}", "exec"), vars(module))


def load_library(name: str, content: bytes) -> "ModuleType":
    descriptor = new_memory_file()
    try:
        with open(descriptor, "wb", closefd=False) as file:
            file.write(content)
        # The loader remembers paths. Spelled plainly, this one could shadow a library of the
        # program's that is loaded in the same way.
        path = f"/proc/{os.readlink('/proc/self')}/fd/./../fd/{descriptor}"
        return _imp.create_dynamic(new_spec(name, None, origin=path))
    except (ImportError, OSError) as error:
        raise RuntimeError(
            f"opprof's native code does not load there ({error}). It needs /proc, and a C library "
            "as new as the one it was built with: install opprof beside the program, and use that"
        ) from error
    finally:
        os.close(descriptor)


def new_memory_file() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("opprof-agent")
    import ctypes  # conda's Pythons are built for a C library that lacks the function

    descriptor: int = ctypes.CDLL(None).memfd_create(b"opprof-agent", MEMFD_CLOEXEC)
    if descriptor < 0:
        raise OSError("memfd_create failed")
    return descriptor


def loaded_package(version: int) -> "str | None":
    """A process has one agent for life: two would hook each other's hooks."""
    for package in (PACKAGE, OWN_PACKAGE):
        if f"{package}.agent" not in sys.modules:
            continue
        agent = module_of(package, "agent")
        if getattr(agent, "VERSION", None) == version:
            return package
        if package == PACKAGE or module_of(package, "_native").active_segment() is not None:
            raise RuntimeError(
                "it holds the agent of another version of opprof, which cannot be unloaded. "
                "Attach with that version, or restart the process"
            )
    return None


def module_of(package: str, name: str) -> "Any":  # noqa: ANN401
    __import__(f"{package}.{name}")
    return sys.modules[f"{package}.{name}"]


def attach(request: "dict[str, Any]") -> None:
    with visits.importing:
        if (package := loaded_package(request["version"])) is None:
            package, module = PACKAGE, type(sys)(PACKAGE)
            module.__path__ = Files(request["sources"], request["native"])
            sys.modules.setdefault(PACKAGE, module)
        agent, viewer = module_of(package, "agent"), module_of(package, "viewer")
        agent.register_once()  # or a child could inherit its lock with nobody to let go of it
    agent.serve(viewer.Viewer(request["contact"]), agent.Options(**request["options"]))


def tell_viewer(address: str, message: str) -> None:
    """Keeps no descriptor open: a program that closes them all would get its number next."""
    with visits.importing:
        import _socket

        line = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
        try:
            line.setblocking(False)
            line.connect("\0" + address)
            if message:
                line.send(message.encode("utf-8", "replace"), _socket.MSG_NOSIGNAL)
        finally:
            line.close()


def main(request: "dict[str, Any]") -> None:
    if "contact" not in request:  # a viewer has left, and no op may come to notice that
        if package := loaded_package(request["version"]):
            module_of(package, "agent").stop_if_unwatched()
        return
    address, token, _ = request["contact"].split()
    tell_viewer(address, "")  # raises if the viewer has given up, so that nothing is loaded
    try:
        attach(request)
    except Exception as error:
        tell_viewer(address, token + (str(error) or type(error).__name__))


try:
    main(marshal.loads(globals().pop("PAYLOAD")))
finally:
    visits.end()
