"""CuPy's ops and phases. The dispatch is real and the device simulated, with its own counts."""

import platform

import pytest

from opprof.instrument.adapters.cupy.slots import takes_and_returns_words
from tests.support.cupy_device import Cases, simulation
from tests.support.helpers import ROOT, assert_adds_up, calls, program_command, python

ALL = {"infershape", "compute", "alloc"}
NO_INFERSHAPE = {"compute", "alloc"}
CUBLAS = NO_INFERSHAPE if platform.machine() == "x86_64" else {"alloc"}


@pytest.fixture(scope="module")
def cupy():
    with Cases() as program:
        yield program
        program.assert_ends_well()


# The expression, its op and phases, and how the kernel that the device must have seen begins.
OPS = [
    ("a + row", "add", ALL, "cupy_add__"),
    ("1 - a", "subtract", ALL, "cupy_subtract__"),
    ("a / a", "true_divide", ALL, "cupy_true_divide__"),
    ("a < a", "less", ALL, "cupy_less__"),
    ("numpy.exp(a)", "exp", ALL, "cupy_exp__"),
    ("cupy.add.__call__(a, a)", "add", ALL, "cupy_add__"),
    ("cupy.multiply(a, a, out=a)", "multiply", {"infershape", "compute"}, "cupy_multiply__"),
    ("a.astype('d')", "copy", {"infershape", "compute"}, "cupy_copy__"),
    ("twice(a)", "twice", ALL, "twice"),
    ("total(a, axis=0)", "total", ALL, "total"),
    ("raw((1,), (1,), (a,))", "raw", {"compute"}, "raw"),
    ("cooperative((1,), (1,), (a,))", "cooperative", {"compute"}, "cooperative"),
    ("raw.kernel((1,), (1,), (a,))", "cuda.Function", {"compute"}, "raw"),
    ("a.sum(axis=0)", "sum", NO_INFERSHAPE, "cupy_sum"),
    ("cupy.max(a, axis=0)", "max", NO_INFERSHAPE, "cupy_max"),
    ("a.all(axis=0)", "all", NO_INFERSHAPE, "cupy_all"),
    ("a @ a", "matmul", CUBLAS, "cublasGemmEx:99"),
    ("batch @ batch", "matmul", CUBLAS, "cublasGemmStridedBatchedEx:3"),
    ("cupy.matmul(a, a, out=product)", "matmul", CUBLAS - {"alloc"} or None, "cublasGemmEx:99"),
    ("cupy.dot(a, a)", "dot", CUBLAS, "cublasGemmEx:99"),
    ("cupy.tensordot(a, a, ([0], [0]))", "tensordot", CUBLAS, "cublasGemmEx:99"),
]


@pytest.mark.parametrize(("expression", "name", "phases", "kernel"), OPS)
def test_each_call_is_one_op_and_one_launch(cupy, expression, name, phases, kernel):
    for nested in (False, True):
        seen = cupy.observe(f"for _ in range(37): {expression}", nested=nested)
        ((launched, launches),) = seen["launches"].items()
        assert launched.startswith(kernel) and launches == 37
        assert (seen["calls"], seen["phases"], seen["warnings"]) == ({name: 37}, {name: phases}, [])


def test_whole_array_reductions_count_though_they_go_through_cub(cupy):
    seen = cupy.observe("for _ in range(5): a.sum(); cupy.sum(a); sum_bound_earlier(); a.min()")
    assert (seen["calls"], seen["launches"]) == ({"sum": 15, "min": 5}, {})
    assert seen["phases"] == {"sum": NO_INFERSHAPE, "min": NO_INFERSHAPE}


def test_each_routine_has_its_own_name(cupy):
    names = ["sum", "prod", "max", "min", "argmax", "argmin", "ptp", "mean", "var", "std"]
    seen = cupy.observe(*(f"a.{name}(axis=0)" for name in names), "a.cumsum(); cupy.cumprod(a)")
    assert seen["calls"] == dict.fromkeys(names, 1) | {"scan": 2}
    # Thrust does not run without a device, so these are made to fail before they reach it.
    names = ["sort", "argsort", "partition", "argpartition"]
    seen = cupy.observe(
        *(f"failure(lambda: a.{name}({'1, ' * ('part' in name)}axis=5))" for name in names)
    )
    assert seen["calls"] == dict.fromkeys(names, 1)


def test_a_phase_that_did_not_run_is_not_measured(cupy):
    seen = cupy.observe("nothing = cupy.empty(0); cupy.negative(nothing, out=nothing)")
    assert (seen["phases"], seen["launches"]) == ({"negative": {"infershape"}}, {})


def test_inner_ops_have_rows_only_when_nested(cupy):
    assert cupy.observe("a.ptp(axis=0)")["calls"] == {"ptp": 1}
    seen = cupy.observe("a.ptp(axis=0)", nested=True)
    assert seen["calls"] == {"ptp": 1, "max": 1, "min": 1, "subtract": 1}
    assert sum(seen["launches"].values()) == 3 and seen["phases"]["ptp"] is None


def test_a_mark_takes_the_phases_of_the_ops_within_and_a_range_hides_nothing(cupy):
    code = "with opprof.op('mine'): a + a; a.sum()", "with opprof.range('step'): a * a"
    assert cupy.observe(*code)["phases"] == {"mine": ALL, "multiply": ALL}
    nested = cupy.observe(*code, nested=True)
    assert nested["calls"] == {"mine": 1, "add": 1, "sum": 1, "multiply": 1}
    assert nested["phases"]["mine"] is None
    marked = cupy.observe("with opprof.op('mine'), opprof.phase('wait'): a + a")
    assert marked["phases"] == {"mine": {"wait"}}


@pytest.mark.parametrize("fusion", ["elementwise_fusion", "reducing_fusion"])
def test_a_fused_function_is_one_op_and_tracing_it_is_none(cupy, fusion):
    seen = cupy.observe(f"fused = {fusion}()", "for _ in range(3): fused(a, a)", nested=True)
    assert seen["calls"] == seen["launches"] == {"fused": 3}


def test_subclasses_count_whenever_they_were_made(cupy):
    seen = cupy.observe(
        "class Late(Inheriting): pass",
        "for each in (Inheriting, Overriding, Late): kernel_of(each, each.__name__)(a)",
    )
    assert seen["calls"] == seen["launches"] == {"Inheriting": 1, "Overriding": 1, "Late": 1}
    assert cupy.observe("kernel_of(Late, 'again')(a)")["calls"] == {"again": 1}
    read = "opprof.instrument.hooking.library.read_pointer"
    slots = "{" + read + "(id(each) + 128) for each in Late.__mro__[:3]}"
    assert len(cupy.value(slots)) == 1, "a class made meanwhile keeps no hook"


def test_a_kernel_without_a_usable_name_goes_by_its_class(cupy):
    seen = cupy.observe(
        "failure(cupy.RawKernel.__new__(cupy.RawKernel))", "failure(cupy.RawKernel('', '\\ud800'))"
    )
    assert seen["calls"] == {"RawKernel": 2}


def test_counts_are_exact_on_many_threads_and_for_calls_that_raise(cupy):
    seen = cupy.observe(
        "def work():",
        "  for _ in range(500): twice(a); failure(lambda: faulty((1,), (1,), ()))",
        "in_threads(work, 4)",
    )
    assert seen["calls"] == seen["launches"] == {"twice": 2000, "faulty": 2000}


def test_the_program_notices_nothing(cupy):
    cupy.run("behaviour(); before = behaviour(); launches = simulated_cupy.take_launches()")
    for nested in (False, True):
        assert cupy.observe("during = behaviour()", nested=nested)["calls"]["add"] == 7
        assert cupy.value("during") == cupy.value("before")
    assert cupy.value("behaviour()") == cupy.value("before")


def test_switching_on_and_off_leaves_nothing_behind(cupy):
    cupy.run("a @ a; finders = list(sys.meta_path)", "block = opprof.profile()")
    cupy.run("block.__enter__()")
    assert cupy.value("hooked_words()") > 30
    cupy.run("block.__exit__()")
    references = "[sys.getrefcount(each) for each in (a, twice, twice.name, cupy.add.name)]"
    before = cupy.value(references)
    for _ in range(70):  # more often than there are hooks
        assert cupy.observe("twice(a + a)")["calls"] == {"add": 1, "twice": 1}
    assert cupy.value("hooked_words()") == 0
    assert cupy.value(references) == before and cupy.value("sys.meta_path == finders")


def test_parts_that_fail_their_self_tests_stay_off_and_say_why():
    with Cases(
        "exported = cupy._core.internal.__pyx_capi__",
        "exported['_broadcast_core'] = exported['infer_unknown_dimension']",
        "del cupy._core._routines_linalg.__pyx_capi__['dot']",
        "cupy.cuda.cub.device_scan = lambda: None",
        "del cupy.cuda.memory.PooledMemory",
        "raw_kernel = vars(cupy._core.raw).pop('RawKernel')",
    ) as program:
        seen = program.observe("a + a")
        assert (seen["calls"], sum(seen["launches"].values())) == ({}, 1)
        assert seen["warnings"][0].startswith(
            "cupy's ops are not recorded: there is no cupy._core.raw.RawKernel."
        )
        program.run("cupy._core.raw.RawKernel = raw_kernel")
        seen = program.observe("a + a; a @ a; a.sum()")
        assert seen["phases"] == {"add": NO_INFERSHAPE, "sum": {"alloc"}} and not seen["levels"]
        assert [each.partition(". docs")[0] for each in seen["warnings"]] == [
            "CuPy's matrix products are not recorded: there is no cupy._core._routines_linalg.dot",
            "CuPy's shape resolution is not timed: cupy._core.internal._broadcast_core has an "
            "unknown signature",
            "CuPy's calls of CUB are not timed as compute: cupy.cuda.cub.device_scan is not the "
            "Cython function that opprof expects",
            "CuPy's memory pools are not recorded: there is no cupy.cuda.memory.PooledMemory.pool",
        ]
        assert program.value("hooked_words()") == 0
        program.assert_ends_well()


@pytest.mark.parametrize(
    ("signature", "is_understood"),
    [
        ("PyObject *(intptr_t, unsigned int, shape_t const &, int __pyx_skip_dispatch)", True),
        ("struct array *(struct array *, struct options *__pyx_optional_args)", True),
        ("PyObject *(PyObject *, double)", False),
        ("PyObject *(std::vector<Py_ssize_t> )", False),
        ("shape_t (PyObject *)", False),
        ("PyObject *", False),
        (f"PyObject *({', '.join(['int'] * 13)})", False),
    ],
)
def test_only_functions_of_words_are_forwarded(signature, is_understood):
    assert takes_and_returns_words(signature) == is_understood


def test_the_example_launched(record):
    example = ROOT / "examples" / "cupy_kmeans.py"
    command = program_command("simulated_cupy", example, "--points", 100, "--rounds", 25)
    profile, stdout, _ = record(command, env=simulation())
    each_round = ["squared_norm", "multiply", "subtract", "argmin", "one_hot", "maximum"]
    assert calls(profile) == dict.fromkeys([*each_round, "true_divide"], 25) | {
        "matmul": 50,
        "sum": 26,
        "scatter_points": 1,
    }
    assert stdout.startswith("7 centres") and "cupy" in profile.processes[0].frameworks
    assert {op.framework for op in profile.ops.values()} == {"cupy"}
    assert set(profile.ops["matmul"].phases) >= CUBLAS, "cuBLAS was loaded by the first of these"
    assert any(counter.name == "CuPy pool" for counter in profile.processes[0].counters)
    assert_adds_up(profile)


def test_a_forked_child_counts_its_own(record):
    code = (
        "import os, simulated_cupy, cupy; a = cupy.empty(4); a + a; child = os.fork()\n"
        "if child: os.waitpid(child, 0)\n"
        "else: a * a; a * a"
    )
    profile, _, stderr = record(python(code), env=simulation())
    assert calls(profile) == {"add": 1, "multiply": 2} and len(profile.processes) == 2
    assert "Traceback" not in stderr
