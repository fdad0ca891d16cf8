"""Loads the agent into a launched interpreter, then gives way to the user's own sitecustomize.

The launcher puts this folder first on PYTHONPATH, so every Python under the command runs this file.
It must therefore parse on any version, Python 2 included, and may neither print nor fail.
"""

import os
import sys

boot_folder = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if entry != boot_folder]
sys.path_importer_cache.pop(boot_folder, None)


def limit_on_memory():  # type: () -> str  # noqa: ANN201
    """Returns the flag of `ulimit` that limits this process's memory, or "" if none does."""
    flags = {b"Max address space": "-v", b"Max data size": "-d"}
    try:
        with open("/proc/self/limits", "rb") as limits:
            for line in limits:
                name = b" ".join(line.split()[:3])
                if name in flags and line.split()[3] != b"unlimited":
                    return flags[name]
    except OSError:
        pass
    return ""


def start_agent():  # type: () -> None  # noqa: ANN201
    if sys.hexversion < 0x030A0000 or sys.implementation.name != "cpython":
        raise RuntimeError("it needs CPython 3.10 or newer, not " + sys.version.split()[0])
    if "t" in sys.abiflags:
        raise RuntimeError("it needs a Python build with the GIL, not a free-threaded one")
    flag = limit_on_memory()
    if flag and os.environ.get("OPPROF_IGNORE_ULIMIT") != "1":
        raise RuntimeError(
            "its memory is limited, and what opprof maps could make it fail. Lift `ulimit "
            + flag
            + "`, or set OPPROF_IGNORE_ULIMIT=1 if it has 300 MB to spare"
        )
    folder = os.path.dirname(boot_folder)
    source = sys.modules["_frozen_importlib_external"].SourceFileLoader("", folder + "/loader.py")
    code, loader = source.get_code(None), type(sys)("loader")
    sys.modules["_imp"]._fix_co_filename(code, "<opprof loader>")
    exec(code, vars(loader))
    package = loader.installed()  # if another opprof has attached, or has launched this one
    if package is None:
        native = loader.load_native(os.environ["OPPROF_NATIVE"])
        package = loader.install(loader.Package(loader.code_in_folder(folder), native))
    package.module("lifecycle.launch").start()


if "OPPROF_VIEWER" in os.environ:
    try:
        start_agent()
    except Exception as error:
        try:
            import _socket

            address, token, _ = os.environ["OPPROF_VIEWER"].split()
            viewer = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
            try:
                viewer.setblocking(False)
                viewer.connect("\0" + address)
                viewer.send((token + str(error)).encode("utf-8", "replace"))
            finally:
                viewer.close()
        except Exception:
            pass

# If the user has none, the ImportError tells `site` just what it would have found out by itself.
# The reference keeps Python 2 from clearing this module's names.
this_module = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except BaseException:
    sys.modules.setdefault("sitecustomize", this_module)
    raise
