"""One notebook, executed by a real Jupyter kernel."""

import ast
import json
import sys

import nbformat
import pytest
from nbclient import NotebookClient
from traitlets.config import Config

import opprof
from tests.support.helpers import cli, report_json

CELLS = {
    "setup": "%load_ext opprof\nimport asyncio, gc, os, signal, time\nimport numpy, opprof, torch",
    "define": "def f(x):\n    y = x @ x\n    return numpy.sin(y)\nx = numpy.ones((8, 8))",
    "profiled": "%%opprof first --sites\n\nfor n in range(3):\n    f(x)\nmade = numpy.cos(x)\n42",
    "variables": "made.shape, _, [name for name in globals() if name.startswith('_opprof')]",
    "awaits": "%%opprof -q awaited\nf(x)\nawait asyncio.sleep(0)\nnumpy.exp(x);",
    "raises": "%%opprof failed\nf(x)\n1 / 0\nf(x)",
    "interrupted": "%%opprof -q\nf(x)\nos.kill(os.getpid(), signal.SIGINT)\ntime.sleep(60)",
    "keeps_it": "interrupted = _opprof",
    "shows_a_tensor": "%%opprof -q shown\ntorch.ones(3)",
    "wrong_option": "%%opprof --stacks\nhas_run = True",
    "wrong_name": "%%opprof f(x)\nhas_run = True",
    "taken_name": "%%opprof f\nhas_run = True",
    "sets_its_name": "%%opprof -q out\nout = 7",
    "reused_name": "%%opprof -q shown\ntorch.ones(3);",
    "kept": "f.__name__, out, len(_opprof.ops)",
    "has_run": "'has_run' in globals()",
    "block": "with opprof.profile(memory=True) as run:\n    kept = torch.ones(1000)\nrun",
    "diff": "opprof.diff(first, awaited)",
    "in_a_list": "[first, run]",
    "dataset": (
        "class Slow(torch.utils.data.Dataset):\n"
        "    def __len__(self): return 30\n"
        "    def __getitem__(self, index): return time.sleep(0.03) or index\n"
        "weight = torch.ones(2, requires_grad=True)\n"
        "optimizer = torch.optim.SGD([weight])"
    ),
    "training": (
        "%%opprof trained\n"
        "for batch in torch.utils.data.DataLoader(Slow()):\n"
        "    (weight * batch).sum().backward()\n"
        "    optimizer.step()"
    ),
    "collects": "%%opprof -q collected\nfor _ in range(3):\n    gc.collect()\n    numpy.cos(x)",
    "rerun": "def f(x):\n    y = x @ x\n    return numpy.sin(y)\nx = numpy.ones((8, 8))",
    "after_rerun": "%%opprof -q again\nf(x);",
    "secret": "%%opprof -q secret\nnumpy.cos(x), dict(password='hunter2hunter2');",
    "long_session": "for n in range(1500): get_ipython().compile.cache('#' * 1000, 99, str(n))",
    "late": "%%opprof -q late\nf(x);",
    "shells_op": (
        "import functools\n"
        "get_ipython().events.register('post_execute', functools.partial(numpy.tan, x))\n"
        "spanning = opprof.profile(sites=True).__enter__()"
    ),
    "save": (
        "spanning.__exit__()\n"
        "spanning, block = spanning.result(), run.result()\n"
        "for name in ('first awaited failed interrupted shown block trained collected again '\n"
        "             'secret late spanning').split():\n"
        "    globals()[name].save(f'{name}.opprof')\n"
        "first.save('first.html')"
    ),
}
NUMBERS = {name: number for number, name in enumerate(CELLS, 1)}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("notebook")


@pytest.fixture(scope="module")
def outputs(folder):
    kernel = folder / "kernels" / "tested"
    kernel.mkdir(parents=True)
    command = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    specification = {"argv": command, "display_name": "tested", "language": "python"}
    (kernel / "kernel.json").write_text(json.dumps(specification))
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS.values())))
    with pytest.MonkeyPatch.context() as patch:
        for variable in ("JUPYTER_PATH", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
            patch.setenv(variable, str(folder))
        config = Config(KernelManager={"ip": "127.0.0.1"})
        client = NotebookClient(notebook, kernel_name="tested", allow_errors=True, config=config)
        client.execute(cwd=folder)
    return {name: cell.outputs for name, cell in zip(CELLS, notebook.cells, strict=True)}


@pytest.fixture
def saved(outputs, folder):
    assert outputs["save"] == []
    return lambda name: opprof.load(folder / f"{name}.opprof")


def line(cell, number):
    return f"Cell {NUMBERS[cell]}, line {number}"


def lines_of(profile):
    rows = ((row, profile.sites[row.group]) for row in profile.rows("line"))
    return {row.name: (row.calls, site.label, site.source) for row, site in rows}


def value_of(output):
    assert output.output_type == "execute_result"
    return ast.literal_eval(output.data["text/plain"])


def test_the_report_comes_first_and_then_the_cells_own_value(outputs):
    report, value = outputs["profiled"]
    assert "<table" in report.data["text/html"]
    for shown in (report.data["text/html"], report.data["text/plain"]):
        assert "numpy.matmul" in shown and line("define", 2) in shown
    assert value_of(value) == 42


def test_the_cells_variables_stay_and_the_magic_leaves_none(outputs):
    assert value_of(*outputs["variables"]) == ((8, 8), 42, [])


def test_lines_have_their_cell_and_text_in_a_snapshot_opened_later(saved, folder):
    assert lines_of(saved("first")) == {
        "numpy.matmul": (3, line("define", 2), "y = x @ x"),
        "numpy.sin": (3, line("define", 3), "return numpy.sin(y)"),
        "numpy.cos": (1, line("profiled", 5), "made = numpy.cos(x)"),
    }
    rows = report_json(folder / "first.opprof", "--by", "line")["ops"]
    assert (line("define", 2), "y = x @ x") in {(row["site"], row["source"]) for row in rows}


def test_a_cell_that_was_run_again_has_its_new_number(saved):
    assert lines_of(saved("again"))["numpy.matmul"] == (1, line("rerun", 2), "y = x @ x")


def test_after_more_code_than_there_is_room_for_old_cells_keep_their_numbers(saved):
    assert lines_of(saved("late"))["numpy.matmul"] == (1, line("rerun", 2), None)
    assert saved("late").warnings == ()


def test_a_cell_can_await_and_be_quiet(outputs, saved):
    assert outputs["awaits"] == []
    assert lines_of(saved("awaited"))["numpy.exp"] == (1, line("awaits", 4), "numpy.exp(x);")


def test_an_exception_follows_the_report_of_what_ran(outputs, saved):
    report, error = outputs["raises"]
    assert "numpy.matmul" in report.data["text/html"]
    assert error.ename == "ZeroDivisionError"
    assert "opprof/" not in "".join(error.traceback)
    assert saved("failed").ops["numpy.matmul"].calls == 1


def test_an_interrupted_cell_keeps_its_profile(outputs, saved):
    assert [each.ename for each in outputs["interrupted"]] == ["KeyboardInterrupt"]
    assert saved("interrupted").ops["numpy.sin"].calls == 1


def test_showing_the_last_value_is_not_profiled(outputs, saved):
    assert outputs["shows_a_tensor"][0].data["text/plain"] == "tensor([1., 1., 1.])"
    assert list(saved("shown").ops) == ["aten::ones"]


def test_a_wrong_line_is_one_message_and_runs_nothing(outputs):
    said = {name: json.dumps(outputs[name]) for name in ("wrong_option", "wrong_name")}
    assert "unrecognized arguments: --stacks" in said["wrong_option"]
    assert "'f(x)' cannot be a variable" in said["wrong_name"]
    assert "Traceback" not in str(said)
    assert value_of(*outputs["has_run"]) is False


def test_the_profile_replaces_no_variable_but_another_profile(outputs):
    assert "would replace your variable f, of type function" in json.dumps(outputs["taken_name"])
    assert "the Profile is in _opprof" in json.dumps(outputs["sets_its_name"])
    assert outputs["reused_name"] == []
    assert value_of(*outputs["kept"]) == ("f", 7, 0)


def test_a_finished_run_and_a_diff_are_tables_but_not_within_a_list(outputs):
    for name, op in (("block", "aten::ones"), ("diff", "numpy.matmul")):
        [shown] = outputs[name]
        assert "<table" in shown.data["text/html"]
        assert op in shown.data["text/html"] and op in shown.data["text/plain"]
    [shown] = outputs["in_a_list"]
    assert shown.data.keys() == {"text/plain"} and len(shown.data["text/plain"]) < 100


def test_advice_tensors_and_pauses_name_their_cells(outputs, saved):
    [advice] = (each for each in saved("trained").advice if each.rule == "input-stall")
    assert advice.site == line("training", 2)
    assert advice.source == "for batch in torch.utils.data.DataLoader(Slow()):"
    assert line("training", 2) in outputs["training"][0].data["text/html"]
    [tensors] = saved("block").memory_use[0].tensors.lines
    assert (tensors.site, tensors.source) == (line("block", 2), "kept = torch.ones(1000)")
    assert line("collects", 3) in saved("collected").verdict.text


def test_an_op_that_ipython_calls_has_no_line(saved):
    [row] = saved("spanning").rows("line")
    assert (row.name, row.calls, row.group or None) == ("numpy.tan", 1, None)


def test_a_snapshot_has_no_secret_and_no_other_line_of_a_cell(saved, folder):
    assert "password" in lines_of(saved("secret"))["numpy.cos"][2]
    content = (folder / "secret.opprof").read_bytes()
    assert b"hunter2" not in content and b"class Slow" not in content


def test_save_writes_the_page_of_the_command(saved, folder):
    page = (folder / "first.html").read_text()
    printed = cli("report", folder / "first.opprof", "--format", "html").stdout
    assert page.splitlines()[0] == printed.splitlines()[0]
    assert line("define", 2) in page and line("define", 2) in printed
