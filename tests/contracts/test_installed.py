"""Installed as a user would, outside the checkout."""

import importlib.util
import os
import platform
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.helpers import ROOT, program_command, run


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    if built := os.environ.get("OPPROF_TEST_WHEEL"):
        return Path(built)
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


@pytest.fixture
def git_url(tmp_path):
    """A repository of the working tree, so that what is not committed yet is tested too."""
    repository = tmp_path / "repository"
    listed = run(["git", "ls-files", "--cached", "--others", "--exclude-standard"], cwd=ROOT)
    if listed.returncode:
        pytest.skip("this is not a git checkout")
    for name in listed.stdout.splitlines():
        if os.path.lexists(ROOT / name):
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, repository / name, follow_symlinks=False)
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "All", "--no-gpg-sign"]):
        subprocess.run(git + arguments, check=True)
    return f"git+file://{repository}"


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    """The `bin` folder of an environment in which the dependencies are installed only once."""
    folder = tmp_path_factory.mktemp("tools")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    return folder / "bin"


@pytest.mark.parametrize("source", ["wheel", "git_url"])
def test_it_runs_the_demo_and_profiles_torch_in_another_environment(
    request, tools, tmp_path, source
):
    pip = [sys.executable, "-m", "pip", "--python", tools / "python"]
    assert run([*pip, "uninstall", "--yes", "opprof"]).returncode == 0
    install = [*pip, "install", "--no-compile", request.getfixturevalue(source)]
    # Optimising takes a third of a build's time, and the wheel has been through it.
    installed = run(install, env={"SKBUILD_CMAKE_BUILD_TYPE": "None"})
    assert installed.returncode == 0, installed.stderr

    demo = run([tools / "opprof", "demo", "--repeat", 5], cwd=tmp_path)
    assert demo.returncode == 0 and "cos_sim" in demo.stdout

    # An interpreter that has torch and no opprof: PYTHONPATH does not run the editable's .pth file.
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    program = [tmp_path / "bare" / "bin" / "python", *program_command("torch_models", "cnn")[1:]]
    packages = Path(importlib.util.find_spec("torch").origin).parents[1]
    wrapped = [
        "sh",
        "-c",
        f'PYTHONPATH="$PYTHONPATH:{packages}" "$@"',
        "sh",
        *program,
    ]
    profiled = run([tools / "opprof", "top", "--", *wrapped], cwd=tmp_path)
    assert profiled.returncode == 0, profiled.stderr
    [row] = [line for line in profiled.stdout.splitlines() if line.startswith("aten::conv2d")]
    assert row.split()[1] == "2" and row.count("%") == 3, "Ratio, Infer and Compute"


def test_the_wheel_serves_every_python_and_ships_its_schema(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    assert "-cp310-abi3-" in wheel.name
    assert {
        "opprof/formats/snapshot/snapshot.proto",
        "opprof/tui/app.tcss",
        *(f"opprof/formats/html/templates/page.{kind}" for kind in ("html", "css", "js")),
        "opprof/py.typed",
    } < set(names)
    assert "opprof/instrument/attach_stub.bin" in names or platform.machine() != "x86_64"
    assert not [name for name in names if "/native/" in name or name.startswith("tests")]


def test_the_native_core_needs_only_the_c_library():
    from opprof.instrument import _native

    needed = run(["ldd", _native.__file__]).stdout
    assert "libc." in needed and "libstdc++" not in needed and "libgcc" not in needed
