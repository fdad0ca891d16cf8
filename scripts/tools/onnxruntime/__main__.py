"""Compares opprof's counts with ONNX Runtime's. The arguments are Pythons that have it."""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from huggingface_hub import hf_hub_download

import opprof
from tests.programs import onnx_models


def check(python: str, folder: Path) -> bool:
    program = [python, "tests/programs/onnx_cases.py", str(folder), "minilm"]
    record = [sys.executable, "-m", "opprof", "record", "-o", str(folder / "run.opprof"), "--"]
    plain, own = (
        json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        for command in (program, record + program)
    )
    profile = opprof.load(folder / "run.opprof")
    by_type: Counter[str] = Counter()
    for kind, _, calls in own["nodes"]:
        by_type[kind] += calls
    ops = {op.name: op.calls for op in profile.ops.values() if op.framework == "onnxruntime"}
    runs = profile.ranges.get("InferenceSession.run")
    checks = {
        "calls by operator type": ops == by_type,
        "calls by node": onnx_models.node_counts(profile) == sorted(own["nodes"]),
        "runs": runs is not None and runs.calls == own["runs"],
        "results": plain["sums"] == own["sums"],
        "warnings": not profile.warnings,
    }
    failed = [name for name, passed in checks.items() if not passed]
    print(
        f"onnxruntime {own['version']}: {by_type.total():,} calls of {len(own['nodes'])} nodes and "
        f"{len(by_type)} types in {own['runs']} runs: "
        + (f"DIFFERENT in {', '.join(failed)}" if failed else "equal"),
        flush=True,
    )
    return not failed


def main() -> int:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        onnx_models.write_cases(folder)
        model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
        (folder / "minilm.onnx").write_bytes(Path(model).read_bytes())
        passed = [check(python, folder) for python in sys.argv[1:]]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
