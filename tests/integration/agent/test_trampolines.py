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
from opprof.instrument.hooking.abi_x86_64 import stack_words
from opprof.instrument.layout import Phase
from tests.support.helpers import PROGRAMS, calls

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="no trampolines here")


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
    source = PROGRAMS / "abi_probe.cpp"
    subprocess.run(
        [os.environ.get("CXX", "g++"), "-O2", "-shared", "-fPIC", source, "-o", library], check=True
    )
    return ctypes.CDLL(str(library))


def address(function):
    return ctypes.cast(function, ctypes.c_void_p).value


def call_case(name, function):
    result_type, arguments, _ = CASES[name]
    result = CFUNCTYPE(result_type, *map(type, arguments))(function)(*arguments)
    return result if isinstance(result, float) else bytes(result)


def as_phase(function, phase):
    return CFUNCTYPE(None)(_native.trampolines.for_phase(address(function), phase, 0))


def event_names(profile):
    timeline = profile.processes[0].timeline
    events = sorted(timeline.events, key=lambda each: each["start_ns"] + each["duration_ns"])
    return [timeline.labels[each["label"]].name for each in events]


@pytest.mark.parametrize("name", CASES)
def test_arguments_and_results_pass_through(probe, name):
    function, words = address(probe[name]), CASES[name][2]
    phase = _native.trampolines.for_phase(function, Phase.ALLOC, words)
    op = _native.trampolines.for_op(phase, name, 0, words)
    assert call_case(name, op) == call_case(name, function)
    with opprof.profile() as run, opprof.range("gives this thread a state"):
        assert call_case(name, op) == call_case(name, function)
    assert run.result().ops[name].phases["alloc"].calls == 1


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("outer_phases", [0, 1], ids=["full_on_entering", "full_on_leaving"])
def test_they_pass_through_when_the_log_of_phases_is_full(probe, name, outer_phases):
    function = address(probe[name])
    phase = _native.trampolines.for_phase(function, Phase.ALLOC, CASES[name][2])
    results = []
    repeat = CFUNCTYPE(None)(lambda: results.extend(call_case(name, phase) for _ in range(100)))
    with opprof.profile() as run, opprof.op("many"):
        (as_phase(repeat, Phase.COMPUTE) if outer_phases else repeat)()
    assert results == [call_case(name, function)] * 100
    assert event_names(run.result()).count("alloc") == 100


@pytest.mark.usefixtures("no_automatic_gc")
def test_each_phase_gets_its_own_time(probe):
    sleep = CFUNCTYPE(None)(lambda: time.sleep(0.05))
    wait, alloc = as_phase(sleep, Phase.WAIT), as_phase(probe.nothing, Phase.ALLOC)

    @CFUNCTYPE(None)
    def body():
        alloc()
        wait()
        sleep()

    with opprof.profile() as run, opprof.op("mixed"):
        as_phase(body, Phase.COMPUTE)()
        sleep()
    op = run.result().ops["mixed"]
    assert min(op.wait_ns, op.compute_ns, op.other_ns) >= 49e6
    assert op.alloc_ns + op.wait_ns + op.compute_ns + op.other_ns == op.total_ns
    assert event_names(run.result()) == ["compute", "alloc", "compute", "wait", "compute", "mixed"]


def test_phases_nested_past_the_limit_are_all_left_again(probe):
    pair = [
        _native.trampolines.for_phase(address(probe.follow), phase, 0)
        for phase in (Phase.ALLOC, Phase.COMPUTE)
    ]
    links = (ctypes.c_void_p * 1001)(*pair * 500)
    with opprof.profile() as run, opprof.op("deep"):
        assert probe.follow(links) == 1000
        time.sleep(0.05)
    assert run.result().ops["deep"].other_ns >= 49e6


@pytest.mark.usefixtures("no_automatic_gc")
def test_an_op_may_end_within_a_phase(probe):
    alloc, early = as_phase(probe.nothing, Phase.ALLOC), opprof.op("early")
    end = CFUNCTYPE(None)(lambda: early.__exit__(None, None, None))
    with opprof.profile() as run:
        early.__enter__()
        as_phase(end, Phase.COMPUTE)()
        with opprof.op("next"):
            alloc()
    assert event_names(run.result()) == ["compute", "early", "alloc", "next"]


def test_leaving_a_phase_of_one_op_hides_no_phase_of_another(probe):
    """As when a greenlet is resumed after another has begun an op."""
    late, compute = opprof.op("late"), as_phase(probe.nothing, Phase.COMPUTE)

    @CFUNCTYPE(None)
    def begin():
        late.__enter__()

    @CFUNCTYPE(None)
    def body():
        as_phase(begin, Phase.ALLOC)()
        compute()
        late.__exit__(None, None, None)

    with opprof.profile() as run, opprof.op("early"):
        as_phase(body, Phase.COMPUTE)()
    assert "compute" in run.result().ops["late"].phases


@pytest.mark.usefixtures("no_automatic_gc")
def test_the_phases_of_an_open_op_stay_out_of_the_next_recording(probe):
    lasting = opprof.op("lasting")
    with opprof.profile():
        lasting.__enter__()
        as_phase(probe.nothing, Phase.COMPUTE)()
    with opprof.profile() as run, opprof.op("next"):
        pass
    lasting.__exit__(None, None, None)
    assert event_names(run.result()) == ["next"]


@pytest.mark.usefixtures("no_automatic_gc")
def test_phases_and_ranges_are_in_the_ring_in_the_order_of_their_ends(probe):
    alloc = as_phase(probe.nothing, Phase.ALLOC)
    with opprof.profile() as run, opprof.op("outer"), opprof.range("inner"):
        alloc()
    timeline = run.result().processes[0].timeline
    names = [timeline.labels[label].name for label in timeline.events["label"]]
    assert names == ["alloc", "inner", "outer"]


def test_an_exception_ends_the_phase_and_the_op(probe):
    phase = _native.trampolines.for_phase(address(probe.thrower), Phase.COMPUTE, 0)
    op = _native.trampolines.for_op(phase, "thrower", 0, 0)
    probe.catches.restype = ctypes.c_bool
    with opprof.profile() as run:
        with opprof.op("catcher"):
            for _ in range(100):  # more than the log holds
                assert probe.catches(ctypes.c_void_p(phase))
            time.sleep(0.05)
        assert probe.catches(ctypes.c_void_p(op))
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
