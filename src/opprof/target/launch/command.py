"""The command to launch, and the environment that makes it load the agent."""

from __future__ import annotations

import importlib.util
import marshal
import os
import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from opprof import log, procfs
from opprof.errors import OpprofError
from opprof.instrument.options import Options
from opprof.model.masking import masked

PORTABLE_MARSHAL = 4  # the format that every supported Python reads
_INJECTION, _INJECTED_FILE = "CUDA_INJECTION64_PATH", "opprof_cuda_injection.so"


def runnable(command: Sequence[str]) -> list[str]:
    """The command as it can be executed. Raises OpprofError if it cannot."""
    name = command[0]
    shown = masked(command)[0]  # a whole command line may have been given in quotes
    path = shutil.which(name)
    looks_like_python = name.endswith(".py")
    as_python = f"Put the interpreter first: -- python {shlex.join(masked(command))}"
    if path is None:
        if looks_like_python and os.path.isfile(name):
            raise OpprofError(f"cannot run {shown}: it is not an executable on PATH. {as_python}")
        if os.path.isdir(name):
            raise OpprofError(f"cannot run {name}: it is a folder. Name a program in it.")
        if os.path.exists(name):
            remedy = "`chmod +x` it" if os.sep in name else f"write ./{name}"
            raise OpprofError(f"cannot run {name}: it is not an executable on PATH; {remedy}.")
        if "=" in name:
            as_env = f"Put env first: -- env {shlex.join(masked(command))}"
            raise OpprofError(f"cannot run a variable's assignment. {as_env}")
        raise OpprofError(f"cannot run {shown}: command not found. Check its spelling and PATH.")
    if _is_bare_script(path):
        if looks_like_python:
            raise OpprofError(f"cannot run {name}: it has no #! line. {as_python}")
        return ["/bin/sh", path, *command[1:]]  # as a shell would
    return list(command)


def launch_error(command: Sequence[str], cause: str | None) -> OpprofError:
    return OpprofError(f"cannot run {command[0]}: {cause}. Check that it runs without opprof.")


def exit_status(return_code: int) -> int:
    """As a shell reports it: 128 + N for signal N."""
    return return_code if return_code >= 0 else 128 - return_code


def agent_environment(
    viewer_contact: str, options: Options, variables: Mapping[str, str] | None = None
) -> dict[str, str]:
    """Our own environment with these variables, plus what the agent reads at its launch."""
    # In an editable install, the native core is not beside the Python files.
    python_folder, native = agent_file("agent").parent, agent_file("_native")
    if os.pathsep in str(python_folder):
        raise OpprofError(
            f"opprof is installed in {python_folder}, and PYTHONPATH cannot hold a path with a "
            "colon. Install it elsewhere."
        )
    environment = _environment_as_received() | dict(variables or {})
    search_path = (str(python_folder / "boot"), environment.get("PYTHONPATH"))
    # Where another tool has this variable, the agent watches for CUDA by itself.
    if options.gpu and os.path.basename(environment.get(_INJECTION, "")) in ("", _INJECTED_FILE):
        environment[_INJECTION] = str(native.with_name(_INJECTED_FILE))
    return environment | {
        "PYTHONPATH": os.pathsep.join(filter(None, search_path)),
        "OPPROF_NATIVE": str(native),
        "OPPROF_VIEWER": viewer_contact,
        "OPPROF_OPTIONS": marshal.dumps(for_agent(options), PORTABLE_MARSHAL).hex(),
    }


def for_agent(options: Options) -> dict[str, object]:
    """The options as plain data, with those added that come from opprof's own environment."""
    installed_in = str(agent_file("_native").parents[2])
    return vars(options.replace(viewers_packages=installed_in, ignore_ulimit=ignores_ulimit()))


def ignores_ulimit() -> bool:
    return os.environ.get("OPPROF_IGNORE_ULIMIT") == "1"


def agent_file(agent_module: str) -> Path:
    spec = importlib.util.find_spec(f"opprof.instrument.{agent_module}")
    assert spec is not None and spec.origin is not None
    return Path(spec.origin).resolve()


def _environment_as_received() -> dict[str, str]:
    """Python sets LC_CTYPE for itself under the C locale, which the program should not inherit."""
    environment = dict(os.environ)
    with log.suppress(OSError):
        received = os.fsdecode(Path(procfs.path("self/environ")).read_bytes()).split("\0")
        environment.pop("LC_CTYPE", None)
        for name, _, value in (each.partition("=") for each in received):
            if name == "LC_CTYPE":
                environment[name] = value
    return environment


def _is_bare_script(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            opening = file.read(128)
    except OSError:
        return False
    return not opening.startswith(b"#!") and b"\0" not in opening
