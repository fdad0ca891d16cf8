"""What -o may replace, and who may read the result."""

import gzip
import os
import stat
import subprocess

import pytest

import opprof
from opprof.cli import main
from opprof.formats import path_lock
from opprof.session.sinks.snapshot_file import SnapshotFile
from opprof.tui.export import export_snapshot
from tests.support import builders
from tests.support.helpers import OPPROF, assert_one_message, calls, cli, python, run

FORMATS = ("snapshot", "chrome", "perfetto", "pprof")
ONE_OP = "import opprof\nwith opprof.op('a'): pass\n"


def profile_with(name):
    return builders.profile({name: builders.totals([1])})


def export(source, kind, output):
    return main(["export", str(source), "--format", kind, "-o", str(output)])


@pytest.fixture
def source(tmp_path):
    profile_with("source").save(tmp_path / "source")
    return tmp_path / "source"


@pytest.mark.parametrize(
    "content",
    [b"print('mine')", b"PK\x03\x04", b"\n", b'{"traceEvents": []}', gzip.compress(b"x", mtime=0)],
)
def test_no_writer_replaces_a_file_of_the_users(source, tmp_path, content, capfd):
    mine, link = tmp_path / "mine", tmp_path / "link"
    mine.write_bytes(content)
    link.symlink_to(mine)
    for subcommand, *rest in (
        ("record", "--", "echo", "started"),
        ("record", "--pid", "2147483647"),
        ("top", "--", "echo", "started"),
        ("top", str(source)),
        *(("export", str(source), "--format", kind) for kind in FORMATS),
    ):
        for path in (mine, link):
            assert main([subcommand, "-o", str(path), *rest]) == 2
            printed = capfd.readouterr()
            assert not printed.out and f"will not replace {path}" in printed.err
    with pytest.raises(opprof.OpprofError, match="not an opprof snapshot"):
        profile_with("a").save(mine)
    assert mine.read_bytes() == content and len(os.listdir(tmp_path)) == 3


@pytest.mark.parametrize("first", FORMATS)
def test_an_export_replaces_an_empty_file_or_its_own_kind(source, tmp_path, first):
    (output := tmp_path / "out").touch()
    assert export(source, first, output) == 0
    assert [kind for kind in FORMATS if export(source, kind, output) == 0] == [first]


@pytest.mark.parametrize("subcommand", ["record", "top"])
def test_a_recording_is_not_named_like_a_page(tmp_path, subcommand, capfd):
    assert main([subcommand, "-o", str(tmp_path / "run.html"), "--", "echo", "started"]) == 2
    printed = capfd.readouterr()
    assert not printed.out and "--format html" in printed.err and not os.listdir(tmp_path)


def test_the_api_takes_paths_under_the_home_folder_and_blocks(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with opprof.profile() as block, opprof.op("a"):
        pass
    block.result().save("~/run.opprof")
    assert os.listdir(tmp_path) == ["run.opprof"]
    assert [op.name for op in opprof.diff("~/run.opprof", block).ops] == ["a"]
    with pytest.raises(TypeError, match=r"not list\. .*load\(\*paths\)"):
        opprof.load(["~/run.opprof"])


def test_a_file_that_the_program_writes_is_kept_too(tmp_path):
    code = ONE_OP + "open('model.pt', 'w').write('weights')"
    result = cli("record", "-o", "model.pt", "--", *python(code), cwd=tmp_path)
    [moved] = tmp_path.glob("model-*.pt")
    assert result.returncode == 0 and moved.name in result.stderr
    assert (tmp_path / "model.pt").read_text() == "weights"
    assert calls(opprof.load(moved)) == {"a": 1} and len(os.listdir(tmp_path)) == 2


@pytest.mark.parametrize(("mode", "exists"), [("w", False), ("w", True), ("a", True)])
def test_a_file_that_the_program_has_open_is_kept(tmp_path, monkeypatch, capfd, mode, exists):
    monkeypatch.setattr("opprof.session.sinks.snapshot_file._SAVE_PERIOD_S", 1)
    monkeypatch.setattr(os, "isatty", lambda _: True)  # for the closing hint
    monkeypatch.chdir(tmp_path)
    if exists:
        (tmp_path / "res.txt").touch()
    code = f"""file = open("res.txt", "{mode}")
{ONE_OP}
import glob, os, time
while not glob.glob("res-*.txt") and os.fstat(file.fileno()).st_nlink: time.sleep(0.02)
file.write("results")
file.close()
"""
    assert main(["record", "-o", "res.txt", "--", *python(code)]) == 0
    [moved] = tmp_path.glob("res-*.txt")
    assert (tmp_path / "res.txt").read_bytes() == b"results"
    assert calls(opprof.load(moved)) == {"a": 1}
    assert f"`opprof top {moved.name}`" in capfd.readouterr().err


def test_the_hint_names_a_rescued_snapshot(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(os, "isatty", lambda _: True)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (folder := tmp_path / "gone").mkdir()
    program = python(ONE_OP + f"import shutil; shutil.rmtree({str(folder)!r})")
    assert main(["record", "-o", str(folder / "run"), "--", *program]) == 2
    [rescued] = tmp_path.glob("rescued-*")
    assert f"`opprof top {rescued}`" in capfd.readouterr().err


@pytest.mark.parametrize("output", ["/dev/stdout", "-", "log"])
def test_an_output_that_the_program_prints_to_is_refused(tmp_path, output):
    record = [*OPPROF, "record", "-o", output, "--", "echo", "started"]
    result = run(["sh", "-c", '"$@" > log', "sh", *record], cwd=tmp_path)
    assert_one_message(result, "also the standard output")
    assert os.listdir(tmp_path) == ["log"] and not (tmp_path / "log").read_bytes()


def test_a_run_that_recorded_nothing_keeps_the_earlier_snapshot(source, monkeypatch, capfd):
    monkeypatch.setattr("opprof.session.sinks.snapshot_file._SAVE_PERIOD_S", 0.05)
    failing = python("import time; time.sleep(0.3); exit(7)")
    assert main(["record", "-o", str(source), "--", *failing]) == 7
    assert "keeps its earlier snapshot" in capfd.readouterr().err
    with pytest.raises(opprof.OpprofError, match="which has data"):
        opprof.Profile().save(source)
    assert calls(opprof.load(source)) == {"source": 1}

    slow_to_start = python("import time; time.sleep(0.3)\n" + ONE_OP)
    assert main(["record", "-o", str(source), "--", *slow_to_start]) == 0
    assert calls(opprof.load(source)) == {"a": 1} and not capfd.readouterr().err


def test_a_second_writer_is_refused_at_once(start_recording, snapshot, source, tmp_path):
    first = start_recording(python(ONE_OP + "print(flush=True); input()"))
    first.stdout.readline()
    (tmp_path / "link").symlink_to(snapshot)
    second = cli("record", "-o", tmp_path / "link", "--", "echo", "started")
    assert_one_message(second, "another opprof is recording")
    assert export(source, "snapshot", snapshot) == 2
    first.communicate("\n")
    assert calls(opprof.load(snapshot)) == {"a": 1}
    assert sorted(os.listdir(tmp_path)) == ["link", snapshot.name, "source"]


def test_where_locks_do_not_reach_both_recordings_are_kept(snapshot, tmp_path, monkeypatch):
    monkeypatch.setattr(path_lock.fcntl, "flock", lambda *_: None)  # as between simulated nodes
    savers = {name: SnapshotFile(str(snapshot), os.getpid()) for name in "ab"}
    for save in (SnapshotFile.write, SnapshotFile.close):
        for name, saver in savers.items():
            save(saver, profile_with(name))
    assert sorted(name for path in tmp_path.iterdir() for name in opprof.load(path).ops) == [
        "a",
        "b",
    ]
    assert "Something else has written" in savers["b"].warnings[0].text


def test_a_pipe_gets_one_whole_snapshot(tmp_path, monkeypatch):
    monkeypatch.setattr("opprof.session.sinks.snapshot_file._SAVE_PERIOD_S", 0.05)
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    program = python(ONE_OP + "import time; time.sleep(0.3)")
    assert main(["record", "-o", str(pipe), "--", *program]) == 0
    (tmp_path / "got").write_bytes(os.read(reader, 1 << 16))
    os.close(reader)
    assert calls(opprof.load(tmp_path / "got")) == {"a": 1} and pipe.is_fifo()


def test_stdout_is_written_where_it_leads(source, tmp_path):
    command = [*OPPROF, "export", source, "--format", "snapshot", "-o", "-"]
    assert subprocess.check_output(command) == source.read_bytes()
    with open(tmp_path / "log", "ab+") as log:
        log.write(b"before")
        log.flush()
        assert export(source, "snapshot", f"/dev/fd/{log.fileno()}") == 0
        log.seek(0)
        assert log.read() == b"before" + source.read_bytes()


@pytest.mark.parametrize(("mode", "expected"), [(0o600, 0o600), (0o440, 0o640), (0o666, 0o644)])
def test_an_export_is_no_more_readable_than_its_source(
    source, tmp_path, monkeypatch, request, mode, expected
):
    previous = os.umask(0o022)
    request.addfinalizer(lambda: os.umask(previous))
    monkeypatch.chdir(tmp_path)
    profile_with("public").save("public")
    profile_with("older").save("snapshot")
    source.chmod(mode)
    for kind in FORMATS:
        assert export(source, kind, kind) == 0
    assert main(["top", "public", "source", "-o", "merged"]) == 0
    opprof.load(source).save("saved")
    for name in (*FORMATS, "merged", "saved", export_snapshot(opprof.load(source))):
        assert stat.S_IMODE(os.stat(name).st_mode) == expected, name


@pytest.mark.skipif(os.geteuid() != 0, reason="takes the right to give a file to any group")
def test_an_export_is_not_opened_to_another_group(source, tmp_path):
    source.chmod(0o640)
    os.chown(source, -1, os.getegid() + 1)
    assert export(source, "chrome", tmp_path / "out") == 0
    assert stat.S_IMODE((tmp_path / "out").stat().st_mode) == 0o600


def test_the_content_is_on_disk_before_the_file_has_its_name(snapshot, monkeypatch):
    synced = []
    monkeypatch.setattr(
        os, "fsync", lambda each: synced.append((os.fstat(each).st_size, snapshot.exists()))
    )
    profile_with("a").save(snapshot)
    assert synced == [(snapshot.stat().st_size, False)]
