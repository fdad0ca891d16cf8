import pytest

import opprof
from tests.support import traces


@pytest.fixture
def load(tmp_path):
    """Opens events as a trace."""

    def load(events, nested=False, **facts):
        return opprof.load(traces.write(tmp_path / "trace", events, **facts), nested=nested)

    return load
