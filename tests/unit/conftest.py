"""Unit tests start no child process and import no framework, so `scripts/test --fast` runs them."""

import subprocess

import pytest
from hypothesis import HealthCheck, settings

_SHARED = settings(
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.register_profile("seeded", _SHARED, derandomize=True, max_examples=30)
settings.register_profile("fuzz", _SHARED, derandomize=False, max_examples=5000, print_blob=True)
settings.load_profile("seeded")  # scripts/fuzz passes --hypothesis-profile=fuzz


@pytest.fixture(autouse=True)
def _forbid_child_processes(monkeypatch):
    def refuse(_, command, *arguments, **options):
        pytest.fail(f"a test that starts {command} belongs in tests/integration")

    monkeypatch.setattr(subprocess.Popen, "__init__", refuse)
