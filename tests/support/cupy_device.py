"""Programs that run the real CuPy on the simulated device of programs/simulated_cupy.py."""

import os
import tempfile
from functools import cache

from tests.programs import simulated_cupy
from tests.support.helpers import PROGRAMS, program_command
from tests.support.running import Program


@cache
def _built():
    folder = tempfile.TemporaryDirectory(prefix="simulated-cuda-")
    simulated_cupy.build(folder.name)
    return folder


def simulation():
    """The environment for such a program."""
    return os.environ | {"SIMULATED_CUDA": _built().name, "PYTHONPATH": str(PROGRAMS)}


class Cases(Program):
    """A process that has programs/cupy_cases.py at hand."""

    def __init__(self, *preparation):
        super().__init__(program_command("obedient"), env=simulation())
        self.do("import cupy_cases", "0")
        self.run(*preparation)

    def run(self, *statements):
        self.do(f"exec({chr(10).join(statements)!r}, vars(cupy_cases))", "0")

    def value(self, expression):
        return self.do(f"eval({expression!r}, vars(cupy_cases))")

    def observe(self, *statements, nested=False):
        return self.do(f"cupy_cases.observe({chr(10).join(statements)!r}, {nested})")
