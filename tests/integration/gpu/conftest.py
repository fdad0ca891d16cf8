import textwrap

import pytest

from tests.support.gpu.building import PRELUDE, build_fakes, environment
from tests.support.helpers import python


@pytest.fixture(scope="session")
def fakes():
    return build_fakes()


@pytest.fixture
def simulate(record, fakes):
    """Records a program that uses the fakes. Keywords are their settings."""

    def simulate(code, *flags, status=0, env=None, **settings):
        program = python(PRELUDE + textwrap.dedent(code))
        added = environment(fakes, **settings) | (env or {})
        recorded = record(program, *flags, status=status, env=added)
        assert "BREACH" not in recorded.stderr
        return recorded

    return simulate
