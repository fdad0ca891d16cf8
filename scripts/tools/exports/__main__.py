"""Exits with 1 if a viewer reads something other than what the profile holds."""

import json
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import opprof
from opprof.analysis.profile import Profile
from opprof.analysis.stacks.flame import Detail, flame
from opprof.formats.text import printable
from opprof.model.gpu import Gpu
from tests.support import builders
from tests.support.helpers import program_command
from tools.exports.trace_processor import query

OPPROF = [sys.executable, "-m", "opprof"]
# What is compared, what the viewer found, and what it should have.
Comparison = tuple[str, object, object]

_QUERIES = (
    "select category, name, count(*) as calls, sum(dur) as ns from slice "
    "where category not in ('arrival', 'missing', 'sampled') group by 1, 2",
    "select into_slice.category = 'arrival' as arrives, count(*) as arrows from flow "
    "join slice into_slice on into_slice.id = slice_in group by 1",
    "select count(*) as samples from counter",
    "select name, value from stats where severity in ('error', 'data_loss') and value > 0",
    "select count(*) as processes from process where name is not null",
    "select coalesce(sum(dur), 0) as ns from slice where category = 'sampled' and depth = 0",
)
_LEAVES = {"between": "({})", "unknown": "({})", "phase": "{}"}
_TOP_ROW = re.compile(r" *(\d+)(?:ns)? +\S+% +\S+% +(\d+)(?:ns)? +\S+%  (.*)")


def compare_timeline(profile: Profile, engine: Path, export: Path) -> Iterator[Comparison]:
    slices, arrows, samples, errors, processes, sampled = query(engine, export, _QUERIES)
    if export.read_bytes().startswith(b"{"):  # the processor leaves most of JSON's escapes in names
        slices = [(kind, _unescaped(name), *sums) for kind, name, *sums in slices]
    calls: Counter[tuple[str, str]] = Counter()
    total_ns: Counter[tuple[str, str]] = Counter()
    expected_arrows: Counter[bool] = Counter()
    for process in profile.processes:
        timeline, gpu = process.timeline, process.gpu or Gpu()
        named = [(timeline.labels[each["label"]], each) for each in timeline.events]
        on_gpu = [(gpu.works[each["work"]], each) for each in gpu.events]
        for label, event in (*named, *on_gpu):
            calls[label.kind, label.name] += 1
            total_ns[label.kind, label.name] += int(event["duration_ns"])
        for event in gpu.events:
            expected_arrows[False] += int(0 <= event["launch_ns"] <= event["start_ns"])
            expected_arrows[True] += int(0 <= event["destination"] != event["device"])
    yield f"{calls.total():,} slices", {row[:2]: row[2] for row in slices}, calls
    yield "their durations", {row[:2]: row[3] for row in slices}, total_ns
    yield f"{expected_arrows.total():,} arrows", dict(arrows), +expected_arrows
    count = sum(len(each.values) for process in profile.processes for each in process.counters)
    yield f"{count:,} samples", samples, [(count,)]
    yield "processes", processes, [(len(profile.processes),)]
    intervals = [each.stacks.intervals for each in profile.processes if each.stacks]
    if sampled_ns := sum(int(each["duration_ns"].sum()) for each in intervals):
        yield "sampled time", sampled, [(sampled_ns,)]
    yield "no errors", errors, []


def _unescaped(name: str) -> str:
    return re.sub(r"\\(u....|.)", lambda escape: json.loads(f'"{escape[0]}"'), name)


def compare_totals(profile: Profile, export: Path) -> Iterator[Comparison]:
    def top(sample_type: str, *flags: str) -> Counter[str]:
        """Returns each frame's own value, as `go tool pprof -top` prints it."""
        unit = ["-unit=ns"] if sample_type.endswith("time") else []
        options = ["-top", "-nodefraction=0", f"-sample_index={sample_type}", *unit, *flags]
        command = ["go", "tool", "pprof", *options, str(export)]
        printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        rows = filter(None, map(_TOP_ROW.fullmatch, printed.split("\n")))
        return +Counter({row[3]: int(row[1]) for row in rows})

    def by_name(values: Iterator[tuple[str, int]]) -> Counter[str]:
        sums: Counter[str] = Counter()
        for name, value in values:
            sums[printable(name)] += value
        return +sums

    ops = profile.ops.items()
    yield f"calls of {len(ops)} ops", top("calls"), by_name((name, op.calls) for name, op in ops)
    in_ops = top("time", "-hide=^(infershape|compute|alloc|wait|other)$")
    yield "their time", in_ops, by_name((name, op.self_ns) for name, op in ops)
    phases = by_name(
        (name, each.total_ns)
        for _, op in ops
        for name, each in op.phases.items()
        if name != "other"
    )
    yield "phases", {name: ns for name, ns in top("time").items() if name in phases}, phases
    if sampled := {each.id: each.stacks for each in profile.processes if each.stacks}:
        leaves = [box for box in flame(sampled, Detail()).walk() if box.name.kind in _LEAVES]
        expected = by_name(
            (_LEAVES[box.name.kind].format(box.name.text), box.time_ns) for box in leaves
        )
        found = {name: ns for name, ns in top("sampled_time").items() if name in expected}
        yield f"{len(expected)} kinds of sampled time", found, expected
    if kernels := profile.kernels:
        calls = by_name((row.work.name, row.totals.whole.calls) for row in kernels)
        yield f"calls of {len(calls)} kernels", top("gpu_calls"), calls
        yield "their time", top("gpu_time"), by_name((row.work.name, row.gpu_ns) for row in kernels)


def check(path: Path, engine: Path, export: Path) -> bool:
    flags = ["--nested"] if path.suffix != ".opprof" else []
    profile, all_equal = opprof.load(path, nested=bool(flags)), True
    print(path.name)
    for format_name in ("perfetto", "chrome", "pprof"):
        export.unlink(missing_ok=True)  # it is in the last format
        arguments = ["export", str(path), *flags, "--format", format_name, "-o", str(export)]
        subprocess.run([*OPPROF, *arguments], check=True, stderr=subprocess.DEVNULL)
        is_pprof = format_name == "pprof"
        comparisons = list(
            compare_totals(profile, export)
            if is_pprof
            else compare_timeline(profile, engine, export)
        )
        print(f"  {format_name:<9}", ", ".join(what for what, _, _ in comparisons), flush=True)
        for what, found, expected in comparisons:
            if found != expected:
                all_equal = False
                print(f"    DIFFERENT: {what}: {found!s:.300} instead of {expected!s:.300}")
    return all_equal


def main() -> int:
    engine, *paths = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        demo, made_up = folder / "demo.opprof", folder / "two_hosts.opprof"
        subprocess.run(
            [*OPPROF, "demo", "--repeat", "20", "-o", str(demo)], check=True, capture_output=True
        )
        builders.two_hosts().save(made_up)
        program = program_command("hot_spots", 1, "long", "tiny")
        record = ["record", "--stacks", "-o", str(sampled := folder / "stacks.opprof")]
        subprocess.run([*OPPROF, *record, "--", *program], check=True, capture_output=True)
        checked = (demo, made_up, sampled, *paths)
        results = [check(path, engine, folder / "export") for path in checked]
    print("All equal." if all(results) else "Some differ.")
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
