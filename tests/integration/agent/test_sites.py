"""Lines, layers and shapes, as recorded from real programs."""

import json
import os
import sys
import threading
from functools import partial

import pytest

import opprof
from opprof.instrument import layout
from opprof.model.timeline import MAX_EVENTS
from opprof.sampler.system.source_lines import read_source_lines
from tests.support.agent import agent_module
from tests.support.exports import read_chrome, read_perfetto, read_pprof
from tests.support.helpers import PROGRAMS, cli, find_python, program_command, python, run

TOKENS = 6


def split(profile, by, op):
    return {row.group: row.calls for row in profile.rows(by) if row.name == op}


def sources(profile, op):
    return {profile.sites[site].source: calls for site, calls in split(profile, "site", op).items()}


@pytest.fixture(scope="module")
def torch_run(tmp_path_factory):
    snapshot = tmp_path_factory.mktemp("sites") / "run.opprof"
    result = cli(
        "record", "--sites", "--shapes", "-o", snapshot, "--", *program_command("located_torch")
    )
    assert result.returncode == 0, result.stderr
    return opprof.load(snapshot), json.loads(result.stdout)


@pytest.fixture(scope="module")
def torch_profile(torch_run):
    return torch_run[0]


@pytest.mark.parametrize("version", ["3.10", "3.11", "3.12", "3.13", "3.14", "3.15"])
def test_site_counts_are_those_that_python_gives(record, version):
    profile, stdout, _ = record([find_python(version), PROGRAMS / "located_marks.py"], "--sites")
    counted = {f"{row.name} {row.group}": row.calls for row in profile.rows("site")}
    assert counted == json.loads(stdout)
    assert len(counted) > 90 and not profile.warnings


def test_a_planted_sort_is_at_its_line(torch_profile):
    lines = (PROGRAMS / "located_torch.py").read_text().splitlines()
    number = next(at for at, line in enumerate(lines, 1) if line.endswith("# planted"))
    site = f"{PROGRAMS / 'located_torch.py'}:{number}"
    assert split(torch_profile, "site", "aten::sort") == {site: TOKENS}
    assert torch_profile.sites[site].source == lines[number - 1].strip()
    assert split(torch_profile, "shape", "aten::sort") == {"float32[1,4096]": TOKENS}
    (row,) = (row for row in torch_profile.rows("site") if row.name == "aten::sort")
    assert row.totals == torch_profile.ops["aten::sort"].totals


def test_a_librarys_ops_are_at_the_users_line_and_in_their_layers(torch_profile):
    assert [line[-11:] for line in sources(torch_profile, "aten::addmm")] == ["# the model"]
    assert split(torch_profile, "module", "aten::addmm") == {
        f"transformer.h.{block}.{layer}": TOKENS
        for block in range(4)
        for layer in ("attn.c_attn", "attn.c_proj", "mlp.c_fc", "mlp.c_proj")
    }
    assert split(torch_profile, "module", "aten::linear")["lm_head"] == TOKENS


@pytest.mark.parametrize(
    ("op", "layers"),
    [
        ("sinh", {"deep.a.0.0": 3}),
        ("cosh", {"shared": 3}),
        ("asin", {"failing": 3}),
        ("atan", {"(Applies)": 3}),
        ("acos", {"(Odd)": 3}),
        ("erf", {"name0": 100, "name1": 100, "name2": 100}),
        ("tan", {"Rival:shared": 2}),
        ("expm1", {"blocks.0.0": 2}),
        ("log1p", {"blocks.1": 2}),
        ("asinh", {"(Applies)": 2}),
        ("exp2", {"(Direct)": 2}),
        ("sort", {None: TOKENS}),
    ],
)
def test_layer_paths(torch_profile, op, layers):
    assert split(torch_profile, "module", f"aten::{op}") == layers


def test_only_outermost_models_are_steps(torch_profile):
    steps = {name: timing.calls for name, timing in torch_profile.ranges.items()}
    assert set(steps) == {
        "GPT2LMHeadModel",
        "Odd",
        "Churning",
        "Direct",
        "Rival",
        "OptimizedModule",
    }
    assert (steps["GPT2LMHeadModel"], steps["Odd"], steps["Rival"]) == (TOKENS, 3, 1)


def test_compiling_and_tracing_see_nothing(torch_run):
    graphs, graph_breaks, traced_nodes = torch_run[1]["compiled"]
    assert (graphs, graph_breaks, traced_nodes) == (1, 0, 4)


def test_importing_transformers_and_dynamo_does_not_swamp_the_exports(torch_profile):
    events = sum(len(process.timeline.events) for process in torch_profile.processes)
    for read in (read_chrome, read_perfetto):
        slices = [each for each in read(torch_profile).slices if each.category != "missing"]
        assert 0 < len(slices) == events <= MAX_EVENTS
    counted = sum(values["calls"] for values in read_pprof(torch_profile).values())
    assert counted == sum(op.calls for op in torch_profile.ops.values())


def test_odd_tensors_have_shapes(torch_profile):
    def shapes(op):
        return set(split(torch_profile, "shape", op))

    assert shapes("aten::sqrt") == {
        *("bfloat16[1,2,1,2,1,2,3]", "float32[2,3]", "float32[3,3]", "float32[4,4]", "float64[]")
    }
    assert split(torch_profile, "shape", "aten::sgn")["float32[?]"] == 2
    assert shapes("aten::hstack") == {"(float32[1], float32[2], float32[3], float32[4], 2 more)"}
    assert "float32[2,3], (int64[1])" in shapes("aten::index")
    assert shapes("aten::group_norm") == {"float32[2,4]"}
    assert shapes("MseLossBackward0") == {"float32[]"}


def test_shapes_that_never_repeat_crowd_out_nothing(torch_profile):
    shapes = split(torch_profile, "shape", "aten::cumsum")
    assert shapes["float32[1..300]"] == 300 and len(shapes) <= 2
    assert split(torch_profile, "shape", "aten::cumprod") == {"float32[5]": 1}
    assert not torch_profile.warnings
    assert all(row.group is not None for row in torch_profile.rows("site"))


def test_more_lines_than_there_is_room_for_are_still_counted():
    count = layout.BREAKDOWN_VALUES + 100
    with opprof.profile(sites=True, frameworks=()) as run:
        for number in range(count):
            exec(compile("with opprof.op('many'): pass", f"<{number}>", "exec"))
    lines = split(run.result(), "site", "many")
    assert lines["(other lines)"] == count - layout.SITE_ROWS == count - len(lines) + 1
    assert run.result().sites["(other lines)"].label == "(other lines)"
    assert "(other lines)" in run.result().warnings[0]

    with opprof.profile(sites=True, frameworks=()) as run, opprof.op("many"):
        pass
    assert [site.rpartition(":")[0] for site in split(run.result(), "site", "many")] == [__file__]


@pytest.mark.parametrize(
    ("outermost_first", "chosen"),
    [
        (["/app/main.py", "/v/site-packages/lib/a.py", "/v/site-packages/torch/b.py"], 0),
        (["/app/main.py", "/v/site-packages/lib/a.py", "/app/torch/hook.py"], 2),
        (["/usr/local/bin/run", "/v/dist-packages/app/a.py", "/v/dist-packages/numpy/b.py"], 1),
        (["/v/site-packages/app/a.py", "<eval_with_key>.3", os.__file__], 0),
        ([os.__file__, "/v/site-packages/torch/b.py"], 1),
        (["/app/" + "long/" * 500 + "main.py"], 0),
    ],
)
def test_the_site_is_the_innermost_line_that_the_user_can_change(outermost_first, chosen):
    code = "with opprof.op('chosen'): pass"
    for path in reversed(outermost_first):
        scope = {"opprof": opprof, "inner": code}
        code = compile(code if isinstance(code, str) else "inner()", path, "exec")
        code = partial(exec, code, scope)
    with opprof.profile(sites=True, frameworks=()) as run:
        thread = threading.Thread(target=code)
        thread.start()
        thread.join()
    (site,) = split(run.result(), "site", "chosen")
    assert site.endswith(f"{outermost_first[chosen][-900:]}:1")


def test_a_package_can_be_named_as_ones_own(record):
    inner = "compile('with opprof.op(\"a\"): pass', '/v/site-packages/mine/a.py', 'exec')"
    profile = record(
        python(f"import opprof; exec({inner})"), "--sites", env={"OPPROF_OWN_CODE": "other,mine"}
    ).profile
    assert split(profile, "site", "a") == {"/v/site-packages/mine/a.py:1": 1}


def install(folder, name, files):
    """Lays files out as `pip install --target` does."""
    for path, source in {
        **files,
        f"{name}-1.0.dist-info/RECORD": ",,\n".join([*files, ""]),
    }.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(source)


def test_libraries_outside_site_packages_are_not_ones_own_code(record, tmp_path):
    source = "import opprof\ndef run():\n    with opprof.op(__name__): pass\n"
    for number in range(200):
        install(tmp_path / "early", f"lib{number}", {f"lib{number}/__init__.py": source})
    install(tmp_path / "late", "module", {"module.py": source})
    # The user's project is installed in editable mode, and lies beside the libraries.
    install(tmp_path / "early", "mine", {"__editable__.mine-1.0.pth": str(tmp_path / "early")})
    (tmp_path / "early/mine.py").write_text(source)
    (main := tmp_path / "main.py").write_text(
        f"import sys; sys.path.append({str(tmp_path / 'late')!r})\n"
        "for name in ['module', 'mine', *(f'lib{number}' for number in range(200))]:\n"
        "    __import__(name).run()\n"
    )
    environment = {"PYTHONPATH": str(tmp_path / "early"), "OPPROF_OWN_CODE": "lib7"}
    rows = record([sys.executable, main], env=environment).profile.rows("line")
    assert len(rows) == 202
    assert {row.name: row.group for row in rows if row.group != f"{main}:3"} == {
        "mine": f"{tmp_path}/early/mine.py:3",
        "lib7": f"{tmp_path}/early/lib7/__init__.py:3",
    }


def test_a_wrong_frame_layout_fails_its_self_test_and_nothing_else(monkeypatch):
    call_sites = agent_module("features.call_sites")
    own = sys.version_info[:2]
    right = call_sites._LAYOUTS[own]
    wrong = [each for each in call_sites._LAYOUTS.values() if each != right]
    wrong += [(*right[:at], right[at] + 8, *right[at + 1 :]) for at in (1, 2, 3, 4, 6, 8, 9, 10)]
    monkeypatch.setattr(call_sites, "_has_passed_self_test", False)
    for offsets in wrong:
        monkeypatch.setitem(call_sites._LAYOUTS, own, offsets)
        with opprof.profile(sites=True, frameworks=()) as run, opprof.op("a"):
            pass
        assert split(run.result(), "site", "a") == {None: 1}
        assert "lays out its frames in an unknown way" in run.result().warnings[0]
    monkeypatch.setitem(call_sites._LAYOUTS, own, right)
    call_sites._self_test()


def test_the_text_of_a_file_that_was_edited_meanwhile_is_left_out(record, tmp_path):
    (tmp_path / "kept.py").write_text("import opprof\ndef run():\n    with opprof.op('a'): pass\n")
    (main := tmp_path / "main.py").write_text(
        "import kept, opprof, time\n"
        "time.sleep(0.6); open(__file__, 'w').write('edited\\n' * 9)\n"
        "with opprof.op('b'): kept.run()\n"
        "time.sleep(0.5)\n"
    )
    sites = record([sys.executable, main]).profile.sites.values()
    assert {each.label: each.source for each in sites} == {
        "main.py:3": None,
        "kept.py:3": "with opprof.op('a'): pass",
    }


EDITS_AND_RELOADS = """
import importlib, json, opprof, pathlib, runpy, time
import model

def quoted(call):
    with opprof.profile() as run:
        call()
    return [each.source for each in run.result().sites.values()]

texts = {"imported": quoted(model.run)}
time.sleep(0.6)
for name in ("model.py", "script.py"):
    pathlib.Path(name).write_text("import opprof\\ndef run():\\n    with opprof.op('new'): pass\\n")
texts["edited"] = quoted(model.run)
texts["reloaded"] = quoted(importlib.reload(model).run)
texts["run"] = quoted(runpy.run_path("script.py")["run"])
print(json.dumps(texts))
"""


def test_a_block_quotes_an_edited_file_only_once_it_is_reloaded(tmp_path):
    old, new = "with opprof.op('before'): pass", "with opprof.op('new'): pass"
    (tmp_path / "model.py").write_text(f"import opprof\ndef run():\n    {old}\n")
    result = run(python(EDITS_AND_RELOADS), cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    texts = json.loads(result.stdout)
    assert texts == {"imported": [old], "edited": [None], "reloaded": [new], "run": [new]}


def test_source_is_read_from_regular_files_only(tmp_path):
    os.mkfifo(tmp_path / "pipe.py")
    (tmp_path / "latin.py").write_bytes(b"# coding: latin-1\n\x0c\n  x = '\xe9'\r\n" + b"y" * 999)
    (tmp_path / "binary.py").write_bytes(b"\xff\xfe\x00")
    names = (
        "pipe.py:1",
        "latin.py:3",
        "latin.py:4",
        "latin.py:9",
        "binary.py:1",
        "gone.py:1",
        ":1",
    )
    found = read_source_lines(os.getpid(), [f"{tmp_path}/{name}" for name in names])
    assert [text for _, text in found] == ["x = 'é'", "y" * 200]
