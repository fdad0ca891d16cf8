"""Records the programs in tests/programs/advice, for the tests and the benchmark."""

import re
import runpy
import sys
from pathlib import Path
from typing import NamedTuple

import opprof
from tests.support.helpers import PROGRAMS, cli

FOLDER = PROGRAMS / "advice"
RULES = sorted(
    path.stem.replace("_", "-") for path in FOLDER.glob("*.py") if path.stem != "stopwatch"
)
PAIRS = (("slow_1", "cure_1"), ("slow_2", "cure_2"))

_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class Run(NamedTuple):
    profile: opprof.Profile
    seconds_per_lap: float

    def advice_of(self, rule):
        return next((each for each in self.profile.advice if each.rule == rule), None)


class Programs:
    """One rule's slow programs and their cures."""

    def __init__(self, rule):
        self.path = FOLDER / f"{rule.replace('-', '_')}.py"
        sys.path.insert(0, str(FOLDER))
        try:
            self._names = runpy.run_path(str(self.path))
        finally:
            sys.path.remove(str(FOLDER))

    def why_not_here(self, *, is_quiet):
        return self._names.get("why_not_here", lambda _: None)(is_quiet)

    def blamed_site(self, case):
        """None for a mistake that is in the environment, and so on no line."""
        for number, line in enumerate(self.path.read_text().splitlines(), 1):
            if re.search(rf"# blamed\b.*\b{case}\b", line):
                return f"{self.path.name}:{number}"
        return None

    def record(self, case, folder):
        """Records with no flag. A variable that is None in `ENVIRONMENTS` is taken out."""
        snapshot = Path(folder, f"{self.path.stem}-{case}.opprof")
        environment = _ONE_THREAD | self._names.get("ENVIRONMENTS", {}).get(case, {})
        command = (sys.executable, self.path, case)
        result = cli("record", "-o", snapshot, "--", *command, env=environment)
        assert result.returncode == 0, result.stderr
        seconds = re.findall(r"seconds per lap: (\S+)", result.stdout)
        return Run(opprof.load(snapshot), max(map(float, seconds)))
