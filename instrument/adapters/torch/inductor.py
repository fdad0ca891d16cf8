"""Gives a row to each kernel that Inductor has generated.

The kernels are globals of a generated module, whose `call` runs them one after another. Each global
is replaced once the module is loaded, which changes no source and so no cache key.
"""

import os
import re
import sys
from functools import cache
from typing import Any

from ... import _native, notes
from ...features import call_sites, compiles
from ...lifecycle.import_watch import ImportWatch
from ...lifecycle.shield import AfterCall

_CODE_CACHE = "torch._inductor.codecache"
_DEFINITION = re.compile(r"^(\w+) = async_compile\.\w+\(", re.MULTILINE)
_CALL = re.compile(r"\s+(?:\w+ = )?(?:(\w+)(?:\.run)?|extern_kernels\.\w+|torch\.ops\.[\w.]+)\(")
_FRAME = re.compile(r'File "(.+)", line (\d+), in ')
_FUSED = re.compile(r".*?_fused_(.+)_\d+")
_MAX_LINES = 8
# Marks a module as done. Inductor's list of modules can be cleared, so an index would not do.
_ORIGINALS = "_opprof_kernels"


class _TimedLauncher:
    """Stands in for a Triton kernel, which is launched by its `run`."""

    def __init__(self, kernel: object, run: object) -> None:
        self._kernel = kernel
        self.run = run

    def __getattr__(self, name: str) -> object:
        return getattr(self._kernel, name)


def switch_on() -> None:
    _import_watch.install()


def switch_off() -> None:
    _import_watch.uninstall()
    _loading.uninstall()
    for module in _modules():
        for name, (original, timed) in vars(module).pop(_ORIGINALS, {}).items():
            if vars(module).get(name) is timed:
                setattr(module, name, original)


def _modules() -> list[Any]:
    code_cache = getattr(sys.modules.get(_CODE_CACHE), "PyCodeCache", None)
    return list(getattr(code_cache, "modules", ()))


def _on_import(_: str) -> None:
    """This runs within the program's import, and so must not raise."""
    try:
        _loading.install(sys.modules[_CODE_CACHE].PyCodeCache)
    except Exception as error:
        _warn(error)
    _time_new_modules()


def _time_new_modules(*_: object) -> None:
    for module in _modules():
        if _ORIGINALS not in vars(module) and "call" in vars(module):
            setattr(module, _ORIGINALS, {})
            try:
                _time_kernels(module)
            except Exception as error:
                _warn(error)


def _warn(error: Exception) -> None:
    notes.keep("warning", f"Some of Inductor's kernels have no rows: {error!r}.")


def _time_kernels(module: Any) -> None:  # noqa: ANN401
    call_sites.skip_generated(os.path.dirname(os.path.dirname(module.__file__)))
    with open(module.__file__, encoding="utf-8") as file:
        source = file.read()
    names = [name for name in _DEFINITION.findall(source) if name in vars(module)]
    line_map = sys.modules[_CODE_CACHE].PyCodeCache.linemaps.get(module.__file__) or ((), ())
    lines = _lines_by_kernel(source, set(names), list(zip(*line_map, strict=True)))
    for name in names:
        original, own_lines = vars(module)[name], lines.get(name, [])
        labels = name.encode(), os.fsencode(own_lines[0] if own_lines else "")
        timed: object
        if hasattr(original, "run"):
            timed = _TimedLauncher(original, _native.torch_compiled.kernel(original.run, *labels))
        else:
            timed = _native.torch_compiled.kernel(original, *labels)
        vars(module)[_ORIGINALS][name] = original, timed
        setattr(module, name, timed)
        compiles.describe("kernel", name, " ".join(_fused_ops(name)), *own_lines[:_MAX_LINES])


def _lines_by_kernel(
    source: str, kernels: set[str], traces: list[tuple[int, str | None]]
) -> dict[str, list[str]]:
    """Finds each kernel's lines. `traces` has a stack for each group of fused ops, by its place."""
    calls = [
        (number, found[1])
        for number, line in enumerate(source.splitlines(), 1)
        if (found := _CALL.match(line)) and (found[1] is None or found[1] in kernels)
    ]
    waiting = traces[::-1]
    lines: dict[str, list[str]] = {}
    for (number, kernel), (next_number, _) in zip(calls, [*calls[1:], (0, None)], strict=False):
        own = []
        while waiting and waiting[-1][0] <= number:
            own.append(waiting.pop())
        # A C++ kernel is written out only when the op after it has been begun.
        if len(own) > 1 and next_number and not (waiting and waiting[-1][0] <= next_number):
            waiting.append(own.pop())
        if kernel:
            found_lines = filter(None, (_users_line(trace or "") for _, trace in own))
            lines[kernel] = list(dict.fromkeys([*lines.get(kernel, ()), *found_lines]))
    return lines


def _users_line(trace: str) -> str | None:
    """Returns the innermost line that is not installed, or else the innermost outside torch."""
    torch_folder = os.path.dirname(sys.modules["torch"].__file__ or "") + os.sep
    frames = [each for each in _FRAME.findall(trace) if not each[0].startswith(torch_folder)]
    frames = [each for each in frames if not call_sites.is_installed(each[0])] or frames
    return ":".join(frames[-1]) if frames else None


def _fused_ops(kernel: str) -> list[str]:
    """Splits a kernel's name, which joins its ops with the underscores that they may contain."""
    found = _FUSED.fullmatch(kernel)
    words, ops = found[1].split("_") if found else [], []
    while words:
        sizes = range(len(words), 0, -1)
        size = next((each for each in sizes if "_".join(words[:each]) in _op_names()), 1)
        ops.append("_".join(words[:size]))
        del words[:size]
    return list(filter(None, ops))


@cache
def _op_names() -> set[str]:
    names = sys.modules["torch"]._C._dispatch_get_all_op_names()
    # An in-place op's last underscore would be taken from the next op, and none is left in a graph.
    return {name.partition("::")[2].partition(".")[0].rstrip("_") for name in names} - {""}


_loading = AfterCall("load_by_key_path", _time_new_modules)
_import_watch = ImportWatch((_CODE_CACHE,), _on_import)
