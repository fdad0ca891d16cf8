"""Loads the agent into a launched interpreter, then gives way to the user's own sitecustomize.

The launcher puts this folder first on PYTHONPATH, so every Python under the command runs this file.
It must therefore parse on any version, Python 2 included, and may neither print nor fail.
"""

import os
import sys

boot_folder = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if entry != boot_folder]
sys.path_importer_cache.pop(boot_folder, None)

if "OPPROF_VIEWER" in os.environ and "_opprof_agent.launched" not in sys.modules:
    try:
        if sys.hexversion < 0x030A0000 or sys.implementation.name != "cpython":
            raise RuntimeError("it needs CPython 3.10 or newer, not " + sys.version.split()[0])
        if "t" in sys.abiflags:
            raise RuntimeError("it needs a Python build with the GIL, not a free-threaded one")
        package = type(sys)("_opprof_agent")
        package.__path__ = os.environ["OPPROF_AGENT_PATH"].split(os.pathsep)
        sys.modules.setdefault("_opprof_agent", package)  # another opprof may have attached
        __import__("_opprof_agent.launched").launched.start()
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
