"""What releases have promised. Add to these lists; never take from them."""

import inspect
import json
import re

import pytest

import opprof
from opprof.cli import main
from opprof.formats.snapshot.snapshot_pb2 import Snapshot
from tests.support.helpers import ROOT, calls

RECORDING = (
    "--pid -o --output --nested --no-gpu --warmup --sites --shapes --memory --stacks --rate "
    "--frameworks --gpu-counters"
)
WORDS_IN_HELP = {
    "top": f"{RECORDING} --replay --baseline --follow",
    "record": f"{RECORDING} --duration --metrics",
    "report": "--nested --format table classic json csv html --profile_infershape "
    "--profile-infershape --profile_compute --profile-compute --limit --by op thread process "
    "range site module shape kernel --sort name calls total self min max ave p50 p99 ratio "
    "infershape compute gpu gpu_ratio allocated",
    "diff": "--nested --format table json html --fail-above --ignore-drift --op --limit",
    "try": "--env --runs --duration --format table json",
    "export": "--nested --format snapshot perfetto chrome pprof -o --output",
    "demo": "--cache-shapes --repeat -o --output",
    "doctor": "--pid",
}
OP_KEYS = (
    "name framework calls total_ns self_ns min_ns max_ns ave_ns p50_ns p99_ns ratio infershape_ns "
    "compute_ns alloc_ns wait_ns other_ns gpu_ns gpu_ratio"
)
WITH_GPU = ROOT / "tests" / "fixtures" / "gpu.opprof"
# Twelve training steps, recorded with --sites --shapes --memory --stacks. Paths were shortened.
WITH_DETAILS = ROOT / "tests" / "fixtures" / "torch_details.opprof"


def assert_has(found, names):
    assert not set(names.split()) - set(found)


@pytest.fixture
def printed(capfd):
    def printed(*arguments):
        assert main(list(map(str, arguments))) == 0
        return json.loads(capfd.readouterr().out)

    return printed


@pytest.mark.parametrize("command", WORDS_IN_HELP)
def test_commands_and_flags(command, capfd):
    with pytest.raises(SystemExit):
        main([command, "--help"])
    assert_has(re.findall(r"[-\w]+", capfd.readouterr().out), WORDS_IN_HELP[command])


def test_the_python_api():
    assert_has(dir(opprof), "op phase range step profile load Profile Run OpprofError __version__")
    for function in (opprof.profile, opprof.Run):
        keywords = inspect.signature(function).parameters
        assert_has(keywords, "nested gpu sites shapes memory frameworks")
    assert_has(inspect.signature(opprof.load).parameters, "path more_paths nested")
    profile = opprof.load(WITH_GPU)
    assert_has(
        dir(profile),
        "ops ranges rows gpu kernels duration_ns nested lost_events warnings processes save since "
        "complete exit_code sites verdict steps tensor_memory overhead collectives open_calls",
    )
    assert_has(dir(profile.rows()[0]), f"{OP_KEYS} infershape_share phases group")
    assert_has(dir(profile.gpu), "kernels memcpys memsets streams unattributed_ns")
    assert_has(dir(profile.kernels[0]), "op work gpu_ns gpu_ratio ranges")


def test_the_names_for_notebooks():
    assert_has(dir(opprof), "diff Diff")
    assert_has(vars(opprof), "load_ipython_extension")
    assert_has(dir(opprof.Profile), "advice to_pandas")
    assert_has(inspect.signature(opprof.Profile.to_pandas).parameters, "by")
    for shown in (opprof.Profile, opprof.Run, opprof.Diff):
        assert_has(dir(shown), "_repr_html_")


def test_the_options_of_the_cell_magic():
    pytest.importorskip("IPython")
    from opprof import notebook

    assert_has(
        re.findall(r"[-\w]+", notebook.parser().format_help()),
        "name _opprof -q --quiet --nested --no-gpu --sites --shapes --memory --frameworks",
    )


def test_the_keys_of_a_report(printed):
    report = printed("report", WITH_GPU, "--format", "json")
    assert_has(
        report,
        "schema duration_ns nested processes ops ranges gpu lost_events warnings exit_code verdict "
        "complete steps memory overhead collectives open_calls stuck_threads",
    )
    assert_has(report["processes"][0], "pid host rank command exit_code")
    assert_has(report["ops"][0], OP_KEYS)
    assert_has(report["ranges"][0], "name calls total_ns p50_ns p99_ns")
    assert_has(report["gpu"], "kernels memcpys memsets streams unattributed_ns")
    assert_has(report["gpu"]["kernels"], "count total_ns")
    assert_has(report["verdict"], "kind text most_gain pid thread wall_ns shares scheduling")
    for by, more in {"thread": "", "process": "", "range": "", "kernel": "kind ranges"}.items():
        row = printed("report", WITH_GPU, "--format", "json", "--by", by)["ops"][0]
        assert_has(row, f"{OP_KEYS} {by} {more}")


def test_the_order_of_csv_columns(capfd):
    assert main(["report", str(WITH_GPU), "--format", "csv", "--by", "thread"]) == 0
    columns = f"{OP_KEYS} thread allocations allocated_bytes frees freed_bytes"
    assert capfd.readouterr().out.startswith(columns.replace(" ", ","))


def test_the_keys_of_sites_and_steps(printed, snapshot):
    with opprof.profile(sites=True) as run, opprof.step(), opprof.op("op"):
        pass
    run.result().save(snapshot)
    report = printed("report", snapshot, "--format", "json", "--by", "site")
    assert_has(report["ops"][0], f"{OP_KEYS} site path source")
    steps = report["steps"]
    assert_has(steps, "count marked per_second ave_ns p50_ns p99_ns per_step slowest typical")
    assert_has(steps["per_step"][0], "name framework calls self_ns")
    assert_has(steps["slowest"][0], "pid number duration_ns between_ops_ns ops excess")


def test_the_keys_of_a_diff(printed):
    diff = printed("diff", WITH_GPU, WITH_GPU, "--format", "json")
    assert_has(diff, "complete schema drift work_ratio warnings ops total environment")
    assert_has(diff["total"], "basis before_ns after_ns change noise verdict")
    assert_has(
        diff["ops"][0],
        "name framework before after change verdict net_change noise effect cause calls_change "
        "calls_effect gpu_change",
    )
    assert_has(diff["ops"][0]["before"], OP_KEYS)


def test_a_stored_snapshot_has_its_totals_sites_layers_shapes_and_memory():
    profile = opprof.load(WITH_DETAILS)

    def linear_by(key):
        return {row.group: row.calls for row in profile.rows(key) if row.name == "aten::linear"}

    linear = profile.ops["aten::linear"]
    assert (len(profile.ops), sum(calls(profile).values()), profile.warnings) == (24, 564, ())
    assert (linear.total_ns, linear.min_ns, linear.infershape_ns) == (2_080_946, 7_081, 145_738)
    assert linear_by("site") == {"/app/train.py:17": 24}
    assert profile.sites["/app/train.py:17"].source == "loss = model(load(size)).sum()"
    assert linear_by("module") == {"0": 12, "2": 12}
    assert linear_by("shape")["float32[2,8], float32[16,8], float32[16]"] == 3
    assert profile.tensor_memory["aten::mm", "torch"] == (60, 10_944, 24, 576)
    assert profile.ops["aten::mm"].allocated_bytes == 10_944


def test_a_stored_snapshot_has_its_steps_stacks_and_timeline():
    profile = opprof.load(WITH_DETAILS)
    [process], slowest = profile.processes, profile.steps.slowest[0].step
    assert (profile.steps.count, slowest.number, slowest.duration_ns) == (12, 5, 201_200_898)
    assert (len(slowest.timeline.events), len(process.timeline.events)) == (128, 1552)
    assert [(each.name, len(each.values)) for each in process.counters] == [("torch tensors", 336)]
    assert (len(process.slices.ends_ns), process.thread_times[1].on_cpu_ns) == (36, 270_856_446)
    stacks = process.stacks
    hottest = max(stacks.times_ns, key=stacks.times_ns.get)
    assert stacks.frames_of(hottest.stack)[-1][:3] == ("load", "/app/train.py", 11)
    assert (stacks.times_ns[hottest], len(stacks.intervals)) == (546_515_217, 4)
    assert sum(stacks.site_times_ns.values()) == 7_339_270


def test_saving_a_stored_snapshot_again_loses_nothing(snapshot):
    opprof.load(WITH_DETAILS).save(snapshot)
    stored, again = (Snapshot.FromString(path.read_bytes()) for path in (WITH_DETAILS, snapshot))
    # Tensor memory is now stored as counters.
    assert opprof.load(snapshot).tensor_memory == opprof.load(WITH_DETAILS).tensor_memory
    stored.processes[0].ClearField("tensor_memory")
    again.processes[0].ClearField("op_counters")
    assert again.processes == stored.processes
