"""Compares opprof's counts with what Ray's workers ran. The argument is the folder with Ray."""

import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import opprof
from tools.ray.cluster import UNSEEN

# Ray probes a public DNS server and the clouds' metadata addresses, so it gets only loopback.
_ISOLATED = (
    "unshare",
    "--map-root-user",
    "--net",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "-",
)


def main() -> int:
    if subprocess.run([*_ISOLATED, "true"], check=False).returncode:
        sys.exit("Ray is run only in a network namespace of its own, and none can be made here.")
    with tempfile.TemporaryDirectory(prefix="ray") as folder:
        record = [sys.executable, "-m", "opprof", "record", "-o", "run.opprof", "--"]
        program = [sys.executable, str(Path(__file__).with_name("cluster.py")), sys.argv[1]]
        environment = os.environ | {"RAY_USAGE_STATS_ENABLED": "0", "HOME": folder}
        subprocess.run([*_ISOLATED, *record, *program], cwd=folder, env=environment, check=True)
        profile = opprof.load(Path(folder, "run.opprof"))
        ran = [line.split("\t") for line in Path(folder, "ran.tsv").read_text().splitlines()]
    [unseen] = (pid for case, pid, *_ in ran if case == UNSEEN)
    ran = [each for each in ran if each[0] != UNSEEN]
    counted = {(str(row.group), row.name): row.calls for row in profile.rows("process")}
    expected: Counter[tuple[str, str]] = Counter()
    for _, pid, op, calls in ran:
        expected[pid, op] += int(calls)
    # The other warning says that the recording is partial.
    has_failed = len(profile.warnings) != 2 or f"process {unseen}:" not in profile.warnings[0]
    print(f"  {UNSEEN}: {'WRONG WARNINGS' if has_failed else 'reported'}")
    for case in dict.fromkeys(case for case, *_ in ran):
        keys = {(pid, op) for each, pid, op, _ in ran if each == case}
        wrong = [key for key in keys if counted.get(key) != expected[key]]
        print(f"  {case}: {'DIFFERENT' if wrong else 'equal'}")
        for pid, op in wrong:
            print(f"    process {pid}: {counted.get((pid, op), 0)} {op} for {expected[pid, op]}")
        has_failed |= bool(wrong)
    print(f"{expected.total():,} calls in {len({pid for pid, _ in expected})} processes")
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
