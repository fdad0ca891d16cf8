"""The Python whose NumPy is tested. It needs no opprof of its own."""

import os
import sys

PYTHON = os.environ.get("OPPROF_TEST_NUMPY_PYTHON", sys.executable)


def with_numpy(code):
    return [PYTHON, "-c", code]
