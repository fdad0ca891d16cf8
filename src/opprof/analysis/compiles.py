"""Sums what the processes of a job compiled, and recognises the rows of compiled code."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from opprof.model.compiles import CompiledFunction, FusedKernel, GraphBreak
from opprof.model.keys import OpName
from opprof.model.lines import line_label
from opprof.model.process import Process

# See instrument/adapters/jax/waits.cpp.
JAX_WAIT = OpName("waiting for a result", "jax")

_REGION_PREFIX = "compiled "
# These check guards, allocate buffers and call the kernels, which have rows of their own.
_TORCH_RUNTIME = (
    *(_REGION_PREFIX, "Torch-Compiled Region", "TorchDynamo Cache Lookup", "Pregraph bytecode"),
    *("AOTDispatcher Runtime Wrapper", "CompiledFunction", "## Call CompiledFxGraph"),
)


@dataclass(frozen=True, slots=True)
class Compile:
    """The compiles of one function."""

    function: str
    framework: str
    site: str | None  # of its definition, such as "model.py:12"
    count: int
    total_ns: int
    reasons: tuple[str, ...]
    eager: str | None  # why the compiler gave up on it, if it did

    @property
    def op(self) -> OpName:
        """The row of its calls."""
        is_jax = self.framework == "jax"
        name = f"jit({self.function})" if is_jax else _REGION_PREFIX + self.function
        return OpName(name, self.framework)


def compiles(processes: Iterable[Process]) -> list[Compile]:
    """Returns each function's compiles, those that took longest first."""
    groups: dict[tuple[str, str, str | None], list[CompiledFunction]] = {}
    for each in (each for process in processes for each in process.compiled.functions):
        groups.setdefault((each.function, each.framework, each.site), []).append(each)
    summed = (
        Compile(
            function,
            framework,
            site and line_label(site),
            sum(each.compiles for each in group),
            sum(each.total_ns for each in group),
            tuple(dict.fromkeys(reason for each in group for reason in each.reasons)),
            next(filter(None, (each.eager for each in group)), None),
        )
        for (function, framework, site), group in groups.items()
    )
    # A function with no ops of its own is looked at, but gives no graph.
    return sorted((each for each in summed if each.count or each.eager), key=lambda e: -e.total_ns)


def graph_breaks(processes: Iterable[Process]) -> list[GraphBreak]:
    found = dict.fromkeys(each for process in processes for each in process.compiled.graph_breaks)
    return [each._replace(site=line_label(each.site)) for each in found]


def fused_kernels(processes: Iterable[Process]) -> dict[OpName, FusedKernel]:
    """Returns each kernel with the lines of all the graphs that have one of its name."""
    kernels: dict[OpName, FusedKernel] = {}
    for each in (each for process in processes for each in process.compiled.kernels):
        op = OpName(each.name, "torch")
        earlier: Sequence[str] = kernels[op].sites if op in kernels else ()
        sites = dict.fromkeys([*earlier, *map(line_label, each.sites)])
        kernels[op] = each._replace(sites=tuple(sites))
    return kernels


def is_jitted_call(op: OpName) -> bool:
    return op.framework == "jax" and op.name.startswith("jit(")


def runs_compiled_code(op: OpName) -> bool:
    """Returns whether the op's own time is that of a runtime, which hands the work to others."""
    if op.framework == "jax":
        return op == JAX_WAIT or is_jitted_call(op)
    return op.framework == "torch" and op.name.startswith(_TORCH_RUNTIME)
