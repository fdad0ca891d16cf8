"""From a program to the real screen, through the shipped collector. The GPU is simulated."""

import contextlib

from tests.support.gpu.building import PRELUDE, build_fakes, environment
from tests.support.helpers import OPPROF, python
from tests.support.terminal import Terminal

LOOP = """
cuda.init()
with opprof.op("linear"): cuda.allocate(4_000_000)
while os.getppid() > 1:
    with opprof.op("linear"):
        cuda.launch("_Z4gemmv", ns=3_000_000)
        cuda.synchronize(0.004)
"""


@contextlib.contextmanager
def watching(**settings):
    command = [*OPPROF, "top", "--", *python(PRELUDE + LOOP)]
    env = environment(build_fakes(), **settings)
    with contextlib.closing(Terminal(command, size=(160, 45), env=env)) as terminal:
        yield terminal
        terminal.type("qy")
        terminal.finish()


def test_kernels_counters_and_allocations_reach_the_screen():
    with watching(sampling_error=0) as terminal:
        terminal.wait_for("GPU 0 Simulated GPU A", "Busy  90%", "NVML utilisation", "stream 7")
        terminal.type("C")
        terminal.wait_for("locks the GPU's clocks")
        terminal.type("y")
        terminal.wait_for("Tensor  22%", "DRAM  41%", "CUPTI")
        terminal.type("\r")
        terminal.wait_for("3.00 ms  gemm", "4.00 MB in 1 allocation")
        terminal.type("2")
        terminal.wait_for("SM active", "Memory used", "stream 7")


def test_the_cause_and_the_fallback_are_named():
    with watching(subscribe_error=39) as terminal:
        terminal.wait_for("another tool holds CUPTI", "Busy  90%", "NVML utilisation", "linear")
