"""Bad input gets one message, status 2, and loses nothing."""

import pytest

from tests.support import builders
from tests.support.helpers import assert_one_message, cli, python


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "required"),
        ("top --", "no command to run"),
        ("record -o x", "no command to run"),
        ("record -- true", "-o"),
        ("top -- no-such-command", "command not found"),
        ("record -o kept -- no-such-command", "command not found"),
        ("record -o kept -- infer.py", "-- python infer.py"),
        ("record -o kept -- ./kept", "chmod +x"),
        ("record -o x -- ./bad-interpreter", "cannot run"),
        ("top sh infer.py", "Put -- before it"),
        ("record -o x sh infer.py", "put -- before it"),
        ("top kept -- true", "not both"),
        ("top --warmup nan -- true", "number of seconds"),
        ("top --warmup=-1 -- true", "number of seconds"),
        ("report kept --sort size", "ratio"),
        ("report kept --limit 0", "whole number"),
        ("demo --repeat x", "whole number"),
    ],
)
def test_bad_commands(tmp_path, arguments, words):
    (tmp_path / "infer.py").write_text("print('ran')")
    (tmp_path / "kept").write_text("precious")
    (tmp_path / "bad-interpreter").write_text("#!/no/such/interpreter\n")
    (tmp_path / "bad-interpreter").chmod(0o755)
    assert_one_message(cli(*arguments.split(), cwd=tmp_path), words)
    assert (tmp_path / "kept").read_text() == "precious" and len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize("subcommand", ["report", "top"])
@pytest.mark.parametrize(
    "kind", ["empty", "truncated", "not an opprof snapshot", "No such file", "directory"]
)
def test_bad_files(snapshot, subcommand, kind):
    builders.profile({"a": builders.totals([1])}).save(snapshot)
    whole = snapshot.read_bytes()
    snapshot.unlink()
    contents = {"empty": b"", "truncated": whole[:-9], "not an opprof snapshot": b'{"a": 1}'}
    if kind in contents:
        snapshot.write_bytes(contents[kind])
    elif kind == "directory":
        snapshot.mkdir()
    assert_one_message(cli(subcommand, snapshot), str(snapshot), kind)


@pytest.mark.parametrize("subcommand", ["record", "top"])
@pytest.mark.parametrize("path", ["missing/x", ".", "new/", "/proc/x", ""])
def test_an_unwritable_path_is_found_before_the_program_starts(tmp_path, subcommand, path):
    result = cli(subcommand, "-o", path, "--", *python("print('started')"), cwd=tmp_path)
    assert_one_message(result, "cannot write")
