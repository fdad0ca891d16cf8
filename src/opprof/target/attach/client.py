"""One run of the injector, as the viewer sees it."""

from __future__ import annotations

import contextlib
import marshal
import subprocess
import sys
from functools import cache

from opprof.errors import OpprofError
from opprof.instrument.options import Options
from opprof.target.attach.injector import NOT_PYTHON
from opprof.target.attach.interpreter import NotPythonError
from opprof.target.launch.command import PORTABLE_MARSHAL, agent_file, for_agent


def helper_command(module: str, *arguments: object) -> list[str]:
    """Runs a module's `main`. -I keeps the working folder, which may be anyone's, off its path."""
    code = f"import sys; sys.path[:] = {sys.path!r}; from {module} import main; sys.exit(main())"
    return [sys.executable, "-I", "-c", code, *map(str, arguments)]


class Injection:
    def __init__(self, pid: int, request: dict[str, object]) -> None:
        self.pid = pid
        self._output: bytes | None = None
        stub = agent_file("_native").with_name("attach_stub.bin")
        code = stub.read_bytes() if stub.exists() else b""  # the injector names the processor
        prelude = agent_file("lifecycle.gc_pause").read_bytes() + b"pause.begin()\n"
        source = agent_file("lifecycle.attach").read_bytes()
        payload = marshal.dumps(request, PORTABLE_MARSHAL)
        orders = marshal.dumps((pid, code, source, payload, prelude))
        self._injector = subprocess.Popen(
            helper_command("opprof.target.attach.injector"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        assert self._injector.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            self._injector.stdin.write(orders)
            self._injector.stdin.flush()

    @classmethod
    def to_attach(cls, pid: int, version: int, contact: str, options: Options) -> Injection:
        """The request is read by instrument/lifecycle/attach.py."""
        request = {"version": version, "contact": contact, "options": for_agent(options)}
        return cls(pid, request | _agent_files())

    @classmethod
    def to_detach(cls, pid: int, version: int) -> Injection:
        loader = agent_file("loader").read_text("utf-8")
        return cls(pid, {"version": version, "sources": {"loader.py": loader}})

    @property
    def is_over(self) -> bool:
        return self._injector.poll() is not None

    def finish(self) -> OpprofError | None:
        """Tells the injector to give up, if it still runs, and returns what went wrong."""
        if self._output is None:
            self._output, _ = self._injector.communicate()
        output = self._output
        if not (status := self._injector.returncode):
            return None
        if not output:
            return OpprofError(
                f"the helper that attaches to process {self.pid} ended with status {status}. "
                "Attach again."
            )
        return (NotPythonError if status == NOT_PYTHON else OpprofError)(output.decode())


@cache
def _agent_files() -> dict[str, object]:
    folder = agent_file("agent").parent
    files = folder.rglob("*.py")
    return {
        "sources": {str(file.relative_to(folder)): file.read_text("utf-8") for file in files},
        "native": agent_file("_native").read_bytes(),
    }
