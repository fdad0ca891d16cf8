import sys

from tests.support.helpers import ROOT, run


def test_a_short_soak():
    command = [sys.executable, "-m", "tools.soak", "--attaches", 16, "--seed", 1]
    result = run(command, env={"PYTHONPATH": str(ROOT / "scripts")})
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.count("unharmed by") == 8
