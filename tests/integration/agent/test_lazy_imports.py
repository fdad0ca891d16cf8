"""Python 3.15 can make every import statement lazy, which would include the agent's."""

import pytest

from tests.support.helpers import calls, find_python, run


def test_numpy_is_recorded_when_all_imports_are_lazy(record):
    interpreter = find_python("3.15")
    if run([interpreter, "-c", "import numpy"]).returncode:
        pytest.skip("Python 3.15 has no NumPy")
    code = "import numpy\nnumpy.sin(1.0)"
    profile = record([interpreter, "-X", "lazy_imports=all", "-c", code]).profile
    assert (calls(profile), profile.warnings) == ({"numpy.sin": 1}, ())
    assert list(profile.sites) == ["<string>:2"]
