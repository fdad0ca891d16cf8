"""Switches the adapters on and off."""

import sys

from .. import _native, notes
from ..features import compiles, thread_counts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .interface import Adapter

_switched_on: set[str] = set()
_tried: set[tuple[str, str]] = set()  # each a framework, or "", and a part of add_breakdowns
_has_sites = False


def switch_on(framework: str, *, nested: bool) -> None:
    """Hooks a framework. What goes wrong becomes a warning."""
    if framework in _switched_on:
        return
    try:
        notes.keep("framework", f"{framework} {getattr(sys.modules[framework], '__version__', '')}")
        for limitation in _adapter(framework).switch_on(nested=nested):
            notes.keep(f"partly_hooked:{framework}", limitation)
        _switched_on.add(framework)
        notes.describe_variables()  # a program may set them just before its imports
        thread_counts.switch_on(framework)
    except Exception as error:
        notes.keep(
            f"not_hooked:{framework}",
            f"{framework}'s ops are not recorded: {error}. Marks still work; "
            "docs/reference/frameworks.md lists the versions that are supported.",
        )


def add_breakdowns(*, sites: bool, shapes: bool) -> None:
    """Adds lines, layers, steps and shapes for every hooked framework, trying each only once.

    The arguments say which are recorded for every call. The others are sampled.
    """
    _native.sampling.set_exact(sites, shapes)
    _try_once("", "Lines and layers", _switch_on_sites)
    for framework in sorted(_switched_on):
        _try_once(framework, "layers", _watch_layers)
        _try_once(framework, "training steps", _watch_steps)
        _try_once(framework, "shapes", _record_shapes)


def _try_once(framework: str, part: str, function: "Callable[[str], None]") -> None:
    if (framework, part) not in _tried:
        _tried.add((framework, part))
        try:
            function(framework)
        except Exception as error:
            whose = f"{framework}'s " if framework else ""
            notes.keep(
                "warning", f"{whose}{part} are not recorded: {error}. Ops are still counted."
            )


def _switch_on_sites(_: str) -> None:
    global _has_sites
    from ..features import call_sites

    call_sites.switch_on()
    _has_sites = True


def _watch_layers(framework: str) -> None:
    from ..features import call_sites

    call_sites.skip_package(framework)
    if watch := getattr(_adapter(framework), "watch_layers", None):
        watch()


def _watch_steps(framework: str) -> None:
    if watch := getattr(_adapter(framework), "watch_steps", None):
        watch()


def _record_shapes(framework: str) -> None:
    if record := getattr(_adapter(framework), "record_shapes", None):
        record()


def switch_off() -> None:
    global _has_sites
    if _has_sites:
        from ..features import call_sites

        _has_sites = False
        call_sites.switch_off()
    _native.layers.unhook_all()
    _native.step_parts.unhook_all()
    _tried.clear()
    while _switched_on:
        _adapter(_switched_on.pop()).switch_off()
    compiles.forget()


def are_hooked() -> bool:
    return bool(_switched_on)


def _adapter(framework: str) -> "Adapter":
    # As `from . import NAME` would, for a name that is known only now.
    package = __import__("", globals(), None, (framework,), 1)
    adapter: Adapter = getattr(package, framework)
    return adapter
