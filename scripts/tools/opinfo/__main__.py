"""Compares a run under opprof with two plain ones, which show what differs by itself."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import opprof

_SAMPLES = Path(__file__).with_name("samples.py")


def main(python: str, *options: str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        snapshot, output = Path(folder, "run.opprof"), Path(folder, "hashes.json")
        record = (sys.executable, "-m", "opprof", "record", "-o", str(snapshot), *options, "--")
        runs = []
        for prefix in ((), (), record):
            subprocess.run([*prefix, python, str(_SAMPLES), str(output)], check=True)
            runs.append(json.loads(output.read_text()))
        profile = opprof.load(snapshot)
    plain, again, profiled = (run["hashes"] for run in runs)
    nondeterministic = [name for name in plain if plain[name] != again[name]]
    changed = [
        name for name in plain if name not in nondeterministic and plain[name] != profiled[name]
    ]
    timed = sum(op.compute_ns is not None for op in profile.ops.values())
    print(f"torch {runs[0]['version']}: {sum(map(len, plain.values())):,} samples")
    print(f"opprof saw {len(profile.ops):,} ops, and the compute of {timed:,}")
    print(f"left out, as they differ without opprof too: {', '.join(nondeterministic) or 'none'}")
    print(f"changed by opprof: {', '.join(changed) or 'none'}")
    return int(bool(changed) or not timed)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
