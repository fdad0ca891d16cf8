"""Conclusions about compiled code that need no compiler."""

from opprof.analysis.profile import Profile
from opprof.model.compiles import Compiled, CompiledFunction
from opprof.model.process import Process
from opprof.model.stalls import BegunCall


def process(name="a", **fields):
    return Process(name, 1, "node", ("python",), **fields)


def test_an_unfinished_compile_is_the_verdict_once_it_has_lasted():
    call = BegunCall("compiling forward", "compile", 1, 0, "/src/train.py:13")
    long, short = (Profile((process(end_ns=ns, open_calls=(call,)),)) for ns in (12 * 10**9, 10**8))
    assert long.verdict.kind == "compiling" and short.verdict.kind == "unknown"
    assert "compiling forward for 12.0 s, at train.py:13" in long.verdict.text


def test_the_compiles_of_ranks_add_up_and_a_function_without_a_graph_is_left_out():
    functions = (
        CompiledFunction("f", "torch", "/src/model.py:3", 2, 50, ("x changed",)),
        CompiledFunction("empty", "torch", "/src/model.py:9", 0, 5),
    )
    ranks = tuple(process(name, compiled=Compiled(functions)) for name in "ab")
    [summed] = Profile(ranks).compiles
    assert (summed.site, summed.count, summed.total_ns) == ("model.py:3", 4, 100)
    assert summed.reasons == ("x changed",)
