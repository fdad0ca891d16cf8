"""opprof: top for deep-learning operators.

Importing this package is cheap, and its marks do nothing unless the process is being profiled.
"""

from opprof.errors import OpprofError
from opprof.instrument import compiled_marks as _compiled_marks
from opprof.instrument._native import op, phase, range, shapes, step
from opprof.version import VERSION as __version__

TYPE_CHECKING = False
if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from opprof.analysis.profile import Profile
    from opprof.api import Diff, Run, diff, load, profile

__all__ = [
    "Diff",
    "OpprofError",
    "Profile",
    "Run",
    "__version__",
    "diff",
    "load",
    "op",
    "phase",
    "profile",
    "range",
    "shapes",
    "step",
]


_compiled_marks.watch.install()


def load_ipython_extension(shell: "InteractiveShell") -> None:
    """Installs `%%opprof`. IPython calls it for `%load_ext opprof`."""
    from opprof import notebook

    notebook.load(shell)


def unload_ipython_extension(shell: "InteractiveShell") -> None:
    from opprof import notebook

    notebook.unload(shell)


def __getattr__(name: str) -> object:
    # These need NumPy and protobuf, which a program that only has marks should not pay for.
    if name not in __all__:
        raise AttributeError(f"module 'opprof' has no attribute {name!r}")
    from opprof import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return __all__
