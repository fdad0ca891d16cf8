"""The torch adapter under opprof.profile(). `scripts/bench torch_phases` checks the shares."""

import threading

import greenlet
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import opprof
from opprof.instrument import _native
from opprof.instrument.adapters import torch as adapter
from opprof.instrument.hooking.library import Library, read_pointer
from tests.support.helpers import assert_adds_up, calls

X = torch.ones(8)


def profiled(function, *, nested=False, repeat=1):
    with opprof.profile(nested=nested) as run:
        for _ in range(repeat):
            function()
    return run.result()


class InsideEachOp(TorchDispatchMode):
    """Runs Python in the middle of an op."""

    def __init__(self, callback):
        super().__init__()
        self.callback = callback

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        self.callback()
        return result


@pytest.mark.parametrize("size", [8, 1 << 20], ids=["on one thread", "on torch's thread pool"])
def test_every_add_has_its_infershape_and_compute(size):
    x = torch.ones(size)
    phases = profiled(lambda: x + x, repeat=20).ops["aten::add"].phases
    assert (phases["infershape"].calls, phases["compute"].calls) == (20, 20)


def test_phases_that_no_hook_saw_are_missing():
    matrix = torch.ones(2, 4)
    ops = profiled(lambda: (matrix.transpose(0, 1), matrix.view(8), X + X)).ops
    assert set(ops["aten::transpose"].phases) == {"other"}
    assert set(ops["aten::view"].phases) == {"infershape", "other"}
    assert set(ops["aten::add"].phases) == {"infershape", "alloc", "compute", "other"}
    assert ops["aten::transpose"].infershape_ns is None and ops["aten::add"].wait_ns is None


def test_the_heavy_ops_of_real_architectures_have_compute_in_every_call():
    """`scripts/bench coverage` measures how much of the time the phases explain."""
    import transformers

    gpt2 = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=1, vocab_size=500)).eval()
    resnet = transformers.ResNetModel(
        transformers.ResNetConfig(depths=[1], hidden_sizes=[64])
    ).eval()
    tokens, image = torch.tensor([[464]]), torch.rand(1, 3, 224, 224)
    with torch.inference_mode():
        ops = profiled(lambda: (gpt2(tokens), resnet(image))).ops
    for name in (
        *("addmm", "linear", "layer_norm", "scaled_dot_product_attention"),
        *("conv2d", "batch_norm", "max_pool2d", "relu"),
    ):
        op = ops[f"aten::{name}"]
        assert op.phases["compute"].calls == op.calls, name


def test_inner_ops_have_rows_only_when_nested():
    layer, row = torch.nn.Linear(8, 2), X[None]
    outermost = profiled(lambda: layer(row))
    assert calls(outermost) == {"aten::linear": 1}
    nested = profiled(lambda: layer(row), nested=True)
    assert nested.ops["aten::addmm"].calls == 1
    assert sum(op.self_ns for op in nested.ops.values()) == nested.ops["aten::linear"].total_ns
    assert_adds_up(outermost)
    assert_adds_up(nested)


def test_every_thread_is_counted_even_one_that_started_before():
    go = threading.Event()

    def work():
        X.abs()
        go.wait()
        for _ in range(1000):
            X.neg()

    threads = [threading.Thread(target=work) for _ in range(4)]
    threads[0].start()
    with opprof.profile() as run:
        for thread in threads[1:]:
            thread.start()
        go.set()
        for thread in threads:
            thread.join()
    assert run.result().ops["aten::neg"].calls == 4000


def test_ops_that_bypass_the_python_bindings_are_counted_once():
    scripted = torch.jit.CompilationUnit("def negate(x):\n    return x.neg()\n").negate
    profile = profiled(lambda: (X.neg(), torch.ops.aten.neg(X), scripted(X)), repeat=5)
    assert profile.ops["aten::neg"].calls == 15


def test_containers_hide_nothing():
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x.mul(2)

        @staticmethod
        def backward(context, gradient):
            return gradient.neg()

    library = torch.library.Library("opprof_tests", "DEF")
    library.define("shift(Tensor x) -> Tensor")
    library.impl("shift", torch.cos, "CPU")

    def step():
        Double.apply(torch.ones(1, requires_grad=True)).backward()
        torch.ops.opprof_tests.shift(X)

    counted = calls(profiled(step))
    for name in ("Double", "DoubleBackward", "opprof_tests::shift"):
        assert counted[name] == 1
    assert counted["aten::mul"] == counted["aten::neg"] == counted["aten::cos"] == 1


def test_record_function_is_a_range_and_changes_no_count():
    def step():
        X.neg()
        with torch.profiler.record_function("outer"):
            X.neg()
            with torch.profiler.record_function("inner"):
                X.neg()
            X.neg()

    profile = profiled(step, repeat=3)
    assert calls(profile) == {"aten::neg": 12}
    assert {name: each.calls for name, each in profile.ranges.items()} == {"outer": 3, "inner": 3}
    assert {row.group: row.calls for row in profile.rows("range")} == {
        None: 3,
        "outer": 6,
        "inner": 3,
    }
    assert_adds_up(profile)


def test_a_mark_takes_the_phases_of_the_ops_that_it_hides():
    profile = profiled(opprof.op("mine")(lambda: X + X), repeat=3)
    assert calls(profile) == {"mine": 3}
    assert set(profile.ops["mine"].phases) == {"infershape", "alloc", "compute", "other"}


def test_a_phase_mark_overrides_the_hooks():
    step = opprof.op("mine")(opprof.phase("wait")(lambda: X + X))
    assert set(profiled(step).ops["mine"].phases) == {"wait", "other"}


def test_a_profiler_started_inside_an_op_sees_that_ops_work():
    def count_inner_ops():
        with torch.profiler.profile() as profiler:
            torch.nn.functional.linear(X, X[None])
        seen.append(sorted(event.name for event in profiler.events()))

    def step():
        with InsideEachOp(count_inner_ops):
            X.neg()

    seen = []
    step()
    profiled(step)
    assert "aten::t" in seen[0] and seen[1] == seen[0]


def test_a_greenlet_switch_inside_an_op_leaves_the_stack_sound():
    main = greenlet.getcurrent()

    def suspended_in_an_op():
        with InsideEachOp(main.switch):
            X.neg()

    with opprof.profile() as run:
        other = greenlet.greenlet(suspended_in_an_op)
        other.switch()
        other.switch()
        X.cos()
    assert calls(run.result()) == {"aten::neg": 1, "aten::cos": 1}


def test_leaving_puts_every_slot_back():
    libraries = [Library("libtorch_cpu.so"), Library("libtorch_python.so")]
    slots = [slot.address for each in libraries for slot in each.call_slots(("_ZN2at",))]
    before = list(map(read_pointer, slots))
    with opprof.profile():
        during = list(map(read_pointer, slots))
    assert sum(old != new for old, new in zip(before, during, strict=True)) > 1000
    assert list(map(read_pointer, slots)) == before


def test_the_self_test_fails_when_the_callback_is_not_where_expected():
    """Simulates another layout, with a function that registers nothing in the real one's place."""
    cpu = Library("libtorch_cpu.so")
    functions = [cpu.require(symbol) for symbol in adapter._REQUIRED_FUNCTIONS]
    functions.append(cpu.find("omp_get_ancestor_thread_num"))
    does_nothing = cpu.require("getpid")
    try:
        assert not _native.torch.self_test(functions[0], does_nothing, does_nothing, *functions[3:])
    finally:
        assert _native.torch.self_test(*functions)
