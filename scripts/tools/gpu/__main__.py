"""Runs the checks, saves their results, and exits with 1 unless all pass."""

import argparse
import contextlib
import importlib.metadata
import importlib.util
import json
import shutil
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from tools.gpu import costs, sessions, smoke, work
from tools.gpu.results import Result
from tools.gpu.running import Harness

_SMOKE_TIMEOUT_S = 10
_TIMEOUT_S = 45
_PACKAGES = ("torch", "cupy", "jax", "triton", "nvidia-cuda-cupti", "nvidia-nccl")


class Check(NamedTuple):
    run: Callable[[Harness], Iterator[Result]]
    needs: tuple[str, ...]  # the smoke checks that must have passed
    frameworks: tuple[str, ...] = ()  # all but JAX, unless some are named

    def applies_to(self, framework: str) -> bool:
        return framework in self.frameworks if self.frameworks else framework != "jax"


class TimeIsUp(BaseException):
    """Ends a check when the budget is spent. As a BaseException, it passes the check's handlers."""


SMOKE_CHECKS = (
    Check(smoke.cuda, ()),
    Check(smoke.launched, ("cuda",)),
    Check(smoke.attached, ("cuda",)),
    Check(smoke.pm_sampling, ("launched",)),
)
# The most important come first, as time may run out.
CHECKS = (
    Check(work.records, ("launched",)),
    Check(work.raw_records, ("cuda",)),
    Check(sessions.late_attach, ("attached",)),
    Check(sessions.blocks, ("attached",)),
    Check(sessions.peer_starting_later, ("launched",)),
    Check(work.backward, ("launched",), ("torch",)),
    Check(work.collective, ("launched",), ("torch",)),
    Check(costs.overhead, ("launched",)),
    Check(sessions.long_kernels, ("attached",)),
    Check(costs.counters, ("launched",)),
    Check(costs.clocks, ("pm_sampling",)),
    Check(costs.latency, ("launched",)),
    Check(work.graph_soak, ("launched",)),
    Check(work.compiled, ("launched",), ("torch",)),
    Check(work.jax_kernels, ("launched",), ("jax",)),
)


class Report:
    def __init__(self, folder: Path, began: float) -> None:
        self._folder, self._began = folder, began
        self._machine = _machine()
        self._rows: list[dict[str, object]] = []
        print(self._machine)

    @property
    def has_passed(self) -> bool:
        return all(row["passed"] for row in self._rows)

    def add(self, framework: str, check: str, result: Result) -> None:
        state = {True: "ok", False: "FAIL", None: "-"}[result.passed]
        seconds = round(time.monotonic() - self._began)
        print(f"{seconds:>3} s  {state:<5}{framework:<6} {result.name:<28}{result.seen}")
        self._rows.append({"framework": framework, "check": check, **result._asdict()})
        document = {"machine": self._machine, "seconds": seconds, "results": self._rows}
        (self._folder / "results.json").write_text(json.dumps(document, indent=2) + "\n")


def main() -> int:
    arguments = _parse()
    arguments.output.mkdir(parents=True, exist_ok=True)
    began = time.monotonic() - arguments.spent
    report = Report(arguments.output, began)
    plan = [("driver", check) for check in SMOKE_CHECKS]
    for framework in arguments.frameworks.split(","):
        if framework != "simulation" and not importlib.util.find_spec(framework):
            print(f"{framework} is not installed, so its checks are left out.")
            continue
        named = (each for each in CHECKS if each.run.__name__ in arguments.names)
        plan += (
            (framework, check)
            for check in (named if arguments.names else CHECKS)
            if check.applies_to(framework)
        )

    passed: set[str] = set()
    signal.signal(signal.SIGALRM, _give_up)
    for framework, check in plan:
        name = check.run.__name__
        left_s = began + arguments.budget - time.monotonic()
        if lacking := set(check.needs) - passed:
            report.add(framework, name, Result(name, None, f'not run: "{min(lacking)}" failed'))
        elif left_s < 1:
            report.add(framework, name, Result(name, None, "not run: time was up"))
        elif _run(check, framework, arguments, report, left_s):
            passed.add(name)
    return int(not report.has_passed)


def _parse() -> argparse.Namespace:
    names = [check.run.__name__ for check in CHECKS]
    parser = argparse.ArgumentParser(prog="scripts/gpu_check", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CHECK", help=f"of {', '.join(names)}")
    parser.add_argument("-o", "--output", type=Path, default="gpu-check", metavar="FOLDER")
    parser.add_argument("--frameworks", default="torch,jax,cupy", metavar="LIST")
    parser.add_argument(
        "--budget", type=float, default=540, metavar="SECONDS", help="for all, with the build"
    )
    parser.add_argument(
        "--timeout", type=float, metavar="SECONDS", help="for each of the program's answers"
    )
    parser.add_argument("--spent", type=float, default=0, help=argparse.SUPPRESS)  # on the build
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(names):
        parser.error(f"no check is called {unknown.pop()}")
    return arguments


def _run(
    check: Check, framework: str, arguments: argparse.Namespace, report: Report, left_s: float
) -> bool:
    """Runs a check, and returns whether it passed. A failed one keeps its folder of logs."""
    name = check.run.__name__
    has_passed = True
    folder = arguments.output.resolve() / f"{framework}-{name}"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    timeout_s = arguments.timeout or (_SMOKE_TIMEOUT_S if check in SMOKE_CHECKS else _TIMEOUT_S)
    try:
        signal.setitimer(signal.ITIMER_REAL, left_s)
        try:
            for result in check.run(Harness(framework, folder, timeout_s)):
                report.add(framework, name, result)
                has_passed &= bool(result.passed)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    except (Exception, TimeIsUp) as error:
        (folder / "traceback.txt").write_text(traceback.format_exc())
        report.add(framework, name, Result(name, False, f"{error!r}; see {folder.name}"))
        return False
    if has_passed:
        shutil.rmtree(folder)
    return has_passed


def _give_up(*_: object) -> None:
    raise TimeIsUp


def _machine() -> str:
    gpus = "nvidia-smi is missing"
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
        gpus = subprocess.run(query, capture_output=True, text=True, timeout=10).stdout.strip()
    installed = {f"{each.name} {each.version}" for each in importlib.metadata.distributions()}
    return "; ".join([gpus, *sorted(each for each in installed if each.startswith(_PACKAGES))])


if __name__ == "__main__":
    sys.exit(main())
