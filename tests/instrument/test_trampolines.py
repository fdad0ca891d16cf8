"""A trampoline must be invisible to the function that it stands for."""

import ctypes
import os
import platform
import subprocess
import time
from ctypes import CFUNCTYPE, c_double, c_int, c_long, c_longdouble

import pytest

import opprof
from opprof.instrument import _native
from opprof.instrument.abi_x86_64 import stack_words
from opprof.instrument.layout import Framework, Phase
from tests.helpers import TARGETS, calls

pytestmark = pytest.mark.skipif(
    platform.machine() not in ("x86_64", "aarch64"), reason="no trampolines here"
)


def struct(*types):
    fields = [(f"field{index}", each) for index, each in enumerate(types)]
    return type("Struct", (ctypes.Structure,), {"_fields_": fields})


LARGE = struct(*[c_long] * 5)
CASES = {
    "floats": (struct(c_double, c_double), [c_double(n + 0.5) for n in range(10)], 2),
    "four_floats": (struct(*[c_double] * 4), [c_double(1.5)], 0),
    "many": (c_long, [c_long(n * n + 1) for n in range(16)], 10),
    "integers": (struct(c_long, c_long), [c_long(n + 1 << 40) for n in range(9)], 3),
    "large": (LARGE, [LARGE(1, 2, 3, 4, 5), c_long(7)], 5),
    "extended": (c_longdouble, [c_longdouble(1.25)], 2),
    "variadic": (c_double, [c_int(3), c_double(1), c_double(2.5), c_double(4)], 0),
}


@pytest.fixture(scope="module")
def probe(tmp_path_factory):
    library = tmp_path_factory.mktemp("abi") / "probe.so"
    source = TARGETS / "abi_probe.cpp"
    subprocess.run(
        [os.environ.get("CXX", "g++"), "-O2", "-shared", "-fPIC", source, "-o", library], check=True
    )
    return ctypes.CDLL(str(library))


def address(function):
    return ctypes.cast(function, ctypes.c_void_p).value


@pytest.mark.parametrize("name", CASES)
def test_arguments_and_results_pass_through(probe, name):
    result_type, arguments, words = CASES[name]

    def call(function):
        result = CFUNCTYPE(result_type, *map(type, arguments))(function)(*arguments)
        return result if isinstance(result, float) else bytes(result)

    function = address(probe[name])
    as_phase = _native.phase_trampoline(function, Phase.ALLOC, words)
    as_op = _native.op_trampoline(as_phase, name, Framework.USER, words)
    assert call(as_op) == call(function)
    with opprof.profile() as run, opprof.range("gives this thread a state"):
        assert call(as_op) == call(function)
    assert run.result().ops[name].phases["alloc"].calls == 1


def test_an_exception_ends_the_phase_and_the_op(probe):
    as_phase = _native.phase_trampoline(address(probe.thrower), Phase.COMPUTE, 0)
    as_op = _native.op_trampoline(as_phase, "thrower", Framework.USER, 0)
    probe.catches.restype = ctypes.c_bool
    with opprof.profile() as run:
        with opprof.op("catcher"):
            assert probe.catches(ctypes.c_void_p(as_phase))
            time.sleep(0.05)
        assert probe.catches(ctypes.c_void_p(as_op))
    assert calls(run.result()) == {"catcher": 1, "thrower": 1}
    assert run.result().ops["catcher"].other_ns >= 49e6


@pytest.mark.parametrize(
    ("parameters", "on_the_stack"),
    [
        ("", 0),
        ("at::Tensor const&, long, bool", 0),
        ("long, long, long, long, long, long", 2),
        ("long, long, long, c10::ArrayRef<long>", 2),
        ("c10::OptionalArrayRef<long>", 3),
        ("std::optional<std::basic_string_view<char, std::char_traits<char> > >", 3),
        ("c10::function_ref<void (char**, long const*, long, long)>, at::Range, long", 1),
        (", ".join(["double"] * 10), 2),
    ],
)
def test_stack_words_cover_a_method_that_returns_a_tensor(parameters, on_the_stack):
    assert stack_words(parameters) >= on_the_stack


def test_an_unknown_type_by_value_is_not_guessed():
    assert stack_words("long, at::Mystery") is None
    assert stack_words("long, at::Mystery const&") == 0
