import textwrap

import pytest

from tests.support.gpu.building import PRELUDE, build_stand_ins, environment
from tests.support.helpers import python


@pytest.fixture(scope="session")
def stand_ins():
    return build_stand_ins()


@pytest.fixture
def simulate(record, stand_ins):
    """Records a program that uses the stand-ins. Keywords are their settings."""

    def simulate(code, *flags, status=0, env=None, **settings):
        program = python(PRELUDE + textwrap.dedent(code))
        added = environment(stand_ins, **settings) | (env or {})
        recorded = record(program, *flags, status=status, env=added)
        assert "BREACH" not in recorded.stderr
        return recorded

    return simulate
