"""Starts the agent in a process that is already running.

This file is not imported. The attach stub runs its text on a new thread, after that of gc_pause.py,
with a request in PAYLOAD. The request brings the agent's files along, as the process may be unable
to see or read them. The thread ends when the segment is handed over.
"""

import marshal
import posix
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, ModuleType
    from typing import Any

MEMFD_CLOEXEC = 1
START_UP_POLLS, START_UP_POLL_S = 200, 0.01
OTHER_VERSION = (
    "it holds the agent of another version of opprof, which cannot be unloaded. "
    "Attach with that version, or restart the process"
)


def new_package(request: "dict[str, Any]", loader: "Any") -> "Any":  # noqa: ANN401
    sources = request["sources"]

    def read_code(file: str) -> "CodeType | None":
        return compile(sources[file], f"{loader.PLACE}/{file}", "exec") if file in sources else None

    return loader.Package(read_code, load_library(request["native"], loader))


def load_library(content: bytes, loader: "Any") -> "ModuleType":  # noqa: ANN401
    descriptor = new_memory_file()
    try:
        with open(descriptor, "wb", closefd=False) as file:
            file.write(content)
        # The loader remembers paths. Spelled plainly, this one could shadow a library of the
        # program's that is loaded in the same way.
        path = f"/proc/{posix.readlink('/proc/self')}/fd/./../fd/{descriptor}"
        native: ModuleType = loader.load_native(path)
    except (ImportError, OSError) as error:
        raise RuntimeError(
            f"opprof's native code does not load there ({error}). It needs /proc, and a C library "
            "as new as the one it was built with: install opprof beside the program, and use that"
        ) from error
    finally:
        posix.close(descriptor)
    return native


def new_memory_file() -> int:
    if hasattr(posix, "memfd_create"):
        return posix.memfd_create("opprof-agent")
    # conda's Pythons are built for a C library that lacks the function.
    if (ctypes := sys.modules.get("ctypes")) is None:
        return posix.open("/tmp", posix.O_TMPFILE | posix.O_RDWR, 0o600)
    descriptor: int = ctypes.CDLL(None).memfd_create(b"opprof-agent", MEMFD_CLOEXEC)
    if descriptor < 0:
        raise OSError("memfd_create failed")
    return descriptor


def wait_for_start_up() -> None:
    """Waits for `os`, which an interpreter that has only just started is about to import."""
    for _ in range(START_UP_POLLS):
        spec = getattr(sys.modules.get("os"), "__spec__", None)
        if spec is not None and not getattr(spec, "_initializing", False):
            return
        sys.modules["time"].sleep(START_UP_POLL_S)
    raise RuntimeError("it has not imported `os`, as under `python -S`. Attach when it has")


def attach(package: "Any", request: "dict[str, Any]") -> None:  # noqa: ANN401
    viewer = package.module("connection").Viewer(request["contact"])
    if not viewer.is_listening():
        return  # it has given up waiting
    try:
        if package.version != request["version"]:
            raise RuntimeError(OTHER_VERSION)
        wait_for_start_up()
        agent = package.module("agent")
        if agent.is_another_on():
            raise RuntimeError(OTHER_VERSION)
        agent.serve(viewer, package.module("options").Options(**request["options"]))
    except Exception as error:
        viewer.report(str(error) or type(error).__name__)


def report_without_agent(contact: str, cause: str) -> None:
    import _socket

    address, token, _ = contact.split()
    connection = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
    try:
        connection.setblocking(False)
        connection.connect("\0" + address)
        connection.send((token + cause).encode("utf-8", "replace"), _socket.MSG_NOSIGNAL)
    finally:
        connection.close()


def main(request: "dict[str, Any]") -> None:
    loader: Any = type(sys)("loader")
    exec(compile(request["sources"]["loader.py"], "<opprof loader>", "exec"), vars(loader))
    package = loader.installed()
    if "contact" not in request:  # a viewer has left, and no op may come to notice that
        if package is not None and package.version == request["version"]:
            package.module("agent").stop_if_unwatched()
        return
    try:
        package = package or loader.install(new_package(request, loader))
    except Exception as error:
        return report_without_agent(request["contact"], str(error) or type(error).__name__)
    attach(package, request)


try:
    main(marshal.loads(globals().pop("PAYLOAD")))
finally:
    globals()["pause"].end()
