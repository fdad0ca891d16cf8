"""Runs the checks, saves their results, and exits with 1 if one fails."""

import argparse
import contextlib
import json
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

from gpu_checks.checks import CHECKS, Result

_LATEST_START_S = 6 * 60  # with the build and the last check, under 8 minutes


def main() -> int:
    checks = {check.__name__: check for check in CHECKS}
    parser = argparse.ArgumentParser(prog="scripts/gpu_check", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CHECK", help=f"of {', '.join(checks)}")
    parser.add_argument("-o", "--output", type=Path, default="gpu-check", metavar="FOLDER")
    parser.add_argument("--frameworks", default="torch,cupy", metavar="LIST")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(checks):
        parser.error(f"no check is called {unknown.pop()}")
    arguments.output.mkdir(parents=True, exist_ok=True)

    began, rows = time.monotonic(), []
    print(machine := _machine())
    for name in arguments.names or checks:
        for backend in arguments.frameworks.split(","):
            is_late = time.monotonic() - began > _LATEST_START_S
            skipped = [Result(name, False, "not run, as time was up: name it to run it alone")]
            for result in skipped if is_late else _run(checks[name], backend, arguments.output):
                state = "ok" if result.passed else "FAIL"
                print(f"{state:<5}{backend:<6} {result.name:<25}{result.seen}")
                rows.append({"framework": backend, **result._asdict()})
            document = {"machine": machine, "seconds": time.monotonic() - began, "results": rows}
            (arguments.output / "results.json").write_text(json.dumps(document, indent=2) + "\n")
    return int(not all(row["passed"] for row in rows))


def _run(
    check: Callable[[str, Path], Iterator[Result]], backend: str, folder: Path
) -> Iterator[Result]:
    try:
        yield from check(backend, folder)
    except Exception as error:
        traceback.print_exc()
        yield Result(check.__name__, False, repr(error))


def _machine() -> str:
    with contextlib.suppress(OSError):
        query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
        return subprocess.run(query, capture_output=True, text=True).stdout.strip()
    return "nvidia-smi is missing"


if __name__ == "__main__":
    sys.exit(main())
