"""The GPU's rules, live. The GPU is simulated: each program says when its work runs."""

import pytest

from tests.support.gpu.building import PRELUDE
from tests.support.helpers import cli, report_json

_START = """
        cuda.init()
        cuda.wait_for_tracing()
        def kernel(seconds):
            cuda.launch("gemm", ns=round(seconds * 1e9))
"""

_LOOPS = {
    "gpu-sync": """
            with opprof.op("forward"):
                kernel(0.02)
            with opprof.op("item"):  # blamed
                cuda.synchronize(0.025)
            time.sleep(0.01)
    """,
    "allocator-churn": """
            with opprof.op("forward"):
                kernel(0.01)
                time.sleep(0.01)
            cuda.call("cudaFree", 0.005)
            with opprof.op("empty"):  # blamed
                cuda.call("cudaMalloc", 0.01)
    """,
    "pageable-copy": """
            with opprof.op("to"):  # blamed
                cuda.copy("HtoD", 50_000_000, ns=10_000_000, source=cuda.PAGEABLE)
                time.sleep(0.01)
            with opprof.op("forward"):
                kernel(0.01)
                time.sleep(0.01)
    """,
    "tensor-cores-unused": """
            with opprof.op("linear"):  # blamed
                cuda.launch("ampere_sgemm_128x64_nn", ns=50_000_000)
            time.sleep(0.02)
    """,
    "launch-bound": """
            for _ in range(2000):  # a run of under 50 ms gets no advice
                with opprof.op("add"):  # blamed
                    kernel(1e-6)
    """,
}


def _program(loop):
    return f"{_START}        for _ in range(30):{loop}"


@pytest.mark.parametrize("rule", _LOOPS)
def test_a_rule_finds_its_mistake_and_its_line(simulate, snapshot, rule):
    program = _program(_LOOPS[rule])
    simulate(program)
    [advice] = report_json(snapshot)["advice"]
    before_the_line = (PRELUDE + program).partition("# blamed")[0]
    assert (advice["rule"], advice["site"]) == (
        rule,
        f"<string>:{len(before_the_line.splitlines())}",
    )
    table = cli("report", snapshot).stdout
    assert f"▸ {advice['site']}: {advice['action']}" in table
    assert all(line in table for line in advice["fix"].splitlines())


def test_a_gpu_that_always_has_work_gets_no_advice_however_slow_the_cpu_is(simulate):
    loop = """
            with opprof.op("to"):
                cuda.copy("HtoD", 50_000_000, ns=10_000_000, source=cuda.PAGEABLE, stream=8)
            with opprof.op("forward"):
                kernel(0.5)
            with opprof.op("item"):
                cuda.synchronize(0.01)
    """
    assert simulate(_program(loop)).profile.advice == []
