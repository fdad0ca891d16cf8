"""A secret on the command line is in no file, report, screen or message."""

import gzip
import subprocess

import pytest

import opprof
from opprof.cli import main
from opprof.formats.snapshot.snapshot_pb2 import Snapshot
from tests.support import traces
from tests.support.helpers import ROOT, python

SECRET = "hunter2"
ARGUMENTS = [f"--token={SECRET}", "--db", f"postgres://bob:{SECRET}@db", "--max-tokens", "128"]


def assert_no_view_shows_it(path, capsys):
    for options in ([], ["--format", "json"]):
        assert main(["report", str(path), *options]) == 0
        printed = capsys.readouterr().out
        assert SECRET not in printed and "bob:***@db" in printed
    for kind in ("snapshot", "chrome", "perfetto", "pprof"):
        output = path.with_name(kind)
        assert main(["export", str(path), "--format", kind, "-o", str(output)]) == 0
        content = gzip.decompress(output.read_bytes()) if kind == "pprof" else output.read_bytes()
        assert SECRET.encode() not in content and b"--max-tokens" in content


def test_the_program_gets_it_and_the_snapshot_does_not(record, snapshot, capsys):
    code = "import opprof, sys\nwith opprof.op('a'): print(*sys.argv[1:])"
    assert record(python(code, *ARGUMENTS)).stdout.split() == ARGUMENTS
    assert SECRET.encode() not in snapshot.read_bytes()
    assert_no_view_shows_it(snapshot, capsys)


def test_a_command_that_starts_no_python(snapshot):
    assert main(["record", "-o", str(snapshot), "--", "true", *ARGUMENTS]) == 0
    assert opprof.load(snapshot).processes[0].command[:2] == ("true", "--token=***")


def test_an_older_snapshot_that_holds_it(snapshot, capsys):
    stored = Snapshot.FromString((ROOT / "tests" / "fixtures" / "cpu_only.opprof").read_bytes())
    stored.processes[0].command.extend(ARGUMENTS)
    snapshot.write_bytes(stored.SerializeToString())
    assert_no_view_shows_it(snapshot, capsys)


def test_a_trace_that_names_its_process_by_its_command(tmp_path, capsys):
    arguments = {"name": " ".join(["python", *ARGUMENTS])}
    naming = {"ph": "M", "name": "process_name", "pid": 41, "tid": 0, "args": arguments}
    trace = traces.write(tmp_path / "trace.json", [naming, *traces.step()])
    assert_no_view_shows_it(trace, capsys)


def test_the_list_of_processes(capsys):
    command = python("print(flush=True); input()", *ARGUMENTS)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as program:
        program.stdout.readline()
        assert main(["top"]) == 0
        program.communicate(b"\n")
    lines = capsys.readouterr().out.splitlines()
    [line] = (each for each in lines if each.split()[:1] == [str(program.pid)])
    assert SECRET not in line and "--max-tokens 128" in line


@pytest.mark.parametrize(
    "words",
    [
        "record -o x -- infer.py --token §",
        "record -o x -- HF_TOKEN=§ python infer.py",
        "record -o x python infer.py --token §",
        "top python infer.py --token §",
        "top sh infer.py TOKEN=§",
        "top HF_TOKEN=§ python infer.py",
        "--token=§ record",
    ],
)
def test_messages_about_a_wrong_command(words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "infer.py").touch()
    assert main(words.replace("§", SECRET).split()) == 2
    assert SECRET not in capsys.readouterr().err
