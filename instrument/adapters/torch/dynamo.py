"""Follows torch.compile's compiles, their reasons and its graph breaks.

Dynamo enters one MetricsContext for each compile, which includes that of a backward graph.
"""

import sys
from types import CodeType, FunctionType
from typing import Any

from ... import _native, notes
from ...features import compiles
from ...lifecycle.import_watch import ImportWatch
from ...lifecycle.shield import AfterCall

_RESUMED = "torch_dynamo_resume_in_"
_UNKNOWN = compiles.Function("torch", "(unknown function)", "")

_functions: dict[int, compiles.Function] = {}  # by the number of Dynamo's frame
_compiling: dict[int, compiles.Function] = {}  # by the id of a thread's MetricsContext


def switch_on() -> None:
    _native.compiles.set_measured(True)
    _import_watch.install()


def switch_off() -> None:
    _import_watch.uninstall()
    _entering.uninstall()
    _exiting.uninstall()
    _functions.clear()


def _on_import(_: str) -> None:
    """This runs within the program's import, and so must not raise."""
    try:
        context = sys.modules["torch._dynamo.metrics_context"].MetricsContext
        # In this order, no compile begins whose end would be missed.
        _exiting.install(context)
        _entering.install(context)
        _read_earlier_compiles()
    except Exception as error:
        _native.compiles.set_measured(False)
        notes.keep(
            "warning",
            f"torch.compile's compiles are not timed, and the ops that it traces are counted: this "
            f"version lacks {error}. docs/reference/frameworks.md lists the tested versions.",
        )


def _read_earlier_compiles() -> None:
    """Names the regions of a process that was attached to. Their compiles are not counted."""
    for each in sys.modules["torch._dynamo.utils"].get_compilation_metrics():
        frame_id = _frame_number(each.compile_id)
        if frame_id is not None and each.co_name:
            _name_frame(frame_id, each.co_name, f"{each.co_filename}:{each.co_firstlineno}")
        if frame_id in _functions and each.fail_reason:
            _functions[frame_id].note_eager(_first_line(each.fail_reason))
            if each.recompile_reason:
                _functions[frame_id].add_reason(_first_line(each.recompile_reason))
    _note_graph_breaks()


def _after_entering(context: Any) -> None:  # noqa: ANN401
    if context._level != 1:
        return
    frame_id = _frame_number(sys.modules["torch._guards"].CompileContext.current_compile_id())
    compiler = sys._getframe(1)
    is_forward = compiler.f_code.co_name == "_compile"
    if frame_id is not None and is_forward:
        code = _undecorated(compiler.f_locals["code"], compiler.f_locals.get("locals", {}))
        _name_frame(frame_id, code.co_name, f"{code.co_filename}:{code.co_firstlineno}")
    function = _UNKNOWN if frame_id is None else _functions.get(frame_id, _UNKNOWN)
    _compiling[id(context)] = function
    compiles.begin(context, function.name if is_forward else f"the gradient of {function.name}")


def _undecorated(code: CodeType, arguments: dict[str, object]) -> CodeType:
    """Looks behind the decorators of a model's forward, which transformers all calls "wrapper"."""
    model = arguments.get("self")
    if model is None and type(positional := arguments.get("args")) is tuple and positional:
        model = positional[0]
    methods = (vars(each).get("forward") for each in type(model).__mro__)
    function, codes = next((each for each in methods if each is not None), None), []
    while type(function) is FunctionType and function.__code__ not in codes:
        codes.append(function.__code__)
        function = vars(function).get("__wrapped__")
    return codes[-1] if code in codes else code


def _after_exiting(context: Any, _: object, error: object, __: object) -> None:  # noqa: ANN401
    if context._level != 0 or (duration_ns := compiles.end(context)) is None:
        return
    function, metrics = _compiling.pop(id(context)), context._metrics
    # A backward graph belongs to its forward one, and a frame without ops gives no graph.
    function.add(count=int(bool(metrics.get("has_guarded_code"))), duration_ns=duration_ns)
    if reason := metrics.get("recompile_reason"):
        function.add_reason(_first_line(reason))
    if isinstance(error, Exception):
        function.note_eager(_first_line(str(error)))
    _note_graph_breaks()


def _name_frame(frame_id: int, name: str, site: str) -> None:
    line = ""
    # The rest of a function after a graph break is a function of its own, and may break again.
    while name.startswith(_RESUMED):
        name, _, earlier_line = name.removeprefix(_RESUMED).rpartition("_at_")
        line = line or earlier_line
    name = f"{name} from line {line}" if line else name
    _functions[frame_id] = compiles.Function("torch", name, site)
    _native.torch_compiled.name_region(frame_id, f"compiled {name}".encode(errors="replace"))


def _frame_number(compile_id: object) -> int | None:
    """Reads an id such as "3/1", which is the second compile of frame 3."""
    number = str(compile_id).partition("/")[0]
    return int(number) if number.isdecimal() else None


def _note_graph_breaks() -> None:
    for each in sys.modules["torch._dynamo.utils"].graph_break_reasons:
        if each.user_stack:
            frame = each.user_stack[-1]
            site = f"{frame.filename}:{frame.lineno}"
            compiles.describe("graph_break", site, _first_line(str(each.reason)))


def _first_line(text: str) -> str:
    return text.strip().partition("\n")[0]


_entering = AfterCall("__enter__", _after_entering)
_exiting = AfterCall("__exit__", _after_exiting, also_after_errors=True)
_import_watch = ImportWatch(("torch._dynamo",), _on_import)
