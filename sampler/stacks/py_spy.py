"""Runs py-spy once. py-spy writes only when it ends, so each run gives one window of samples."""

from __future__ import annotations

import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from datetime import datetime
from typing import IO

from opprof import procfs
from opprof.errors import OpprofError
from opprof.instrument.options import DEFAULT_RATE_HZ

# Ties py-spy's life to opprof's. A preexec_fn could deadlock, as opprof has threads.
_LAUNCHER = """
import _signal, ctypes, os, sys
PR_SET_PDEATHSIG = 1
ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(_signal.SIGKILL))
if os.getppid() == int(sys.argv[1]):
    _signal.pthread_sigmask(_signal.SIG_SETMASK, ())
    try:
        os.execv(sys.argv[2], sys.argv[2:])
    except OSError as error:
        sys.exit(f"Error: it cannot be started: {error.strerror}")
"""
_MAX_RUN_S = 30  # bounds py-spy's memory while opprof is stopped
_START_TIMEOUT_NS = 20 * 10**9
_MAX_LOG_BYTES = 1 << 16
_MAX_TRACE_BYTES = 64 << 20
# py-spy starts its clock between the timestamped log lines of these two modules.
_LOGGED = ("py_spy::config", "py_spy::python_process_info")
# Nearly all of the gap between them comes after that, unless py-spy was held up.
_USUAL_LOG_GAP_NS, _USUAL_UNCERTAINTY_NS = 10_000_000, 500_000
_LOG_LINE = re.compile(r"^\[(\S{19})\.(\d{9})Z INFO +(\S+)\]", re.MULTILINE)
_FEW_FAILED_SAMPLES = 10


class RefusedError(OpprofError):
    pass


class DiskFullError(OpprofError):
    """There is no room for the temporary file that py-spy writes its samples to."""


class TooLargeError(OpprofError):
    pass


def find_py_spy() -> str:
    beside = (os.path.dirname(sys.executable), sysconfig.get_path("scripts"))
    if path := shutil.which("py-spy", path=os.pathsep.join(beside)) or shutil.which("py-spy"):
        return path
    raise OpprofError("py-spy is not installed. Run `pip install py-spy` in opprof's environment.")


class PySpyRun:
    """A py-spy process, which dies with the thread that started it. Times are from `now_ns`."""

    def __init__(self, pid: int, rate_hz: int, now_ns: Callable[[], int]) -> None:
        self._now_ns = now_ns
        self.began_ns = now_ns()
        self._wall_offset_ns = time.time_ns() - self.began_ns
        self.ready_ns: int | None = None  # by when it was sampling
        self.is_stopping = False
        program = find_py_spy()
        with ExitStack() as files:
            try:
                self._trace, self._log = (
                    files.enter_context(tempfile.TemporaryFile()) for _ in range(2)
                )
                self._process = _start(program, pid, rate_hz, self._trace, self._log)
            except (OSError, subprocess.SubprocessError) as error:
                raise OpprofError(
                    f"py-spy cannot be started ({error}). Check TMPDIR, or reinstall py-spy."
                ) from error
            self._files = files.pop_all()

    @property
    def has_ended(self) -> bool:
        return self._process.poll() is not None

    @property
    def failed_samples(self) -> int:
        """The count after the run has ended, or 0 for the few that a running program causes."""
        found = re.search(r"Errors: (\d+)", self._printed())
        return int(found[1]) if found and int(found[1]) > _FEW_FAILED_SAMPLES else 0

    def is_ready(self) -> bool:
        if self.ready_ns is None and "Sampling process" in self._printed():
            self.ready_ns = self._now_ns()
        elif self.ready_ns is None and self._now_ns() - self.began_ns > _START_TIMEOUT_NS:
            raise OpprofError("py-spy does not begin to sample. Try `pip install -U py-spy`.")
        return self.ready_ns is not None

    def stop(self) -> None:
        """Asks py-spy to write and end, once it has the SIGINT handler that saves its samples."""
        if not self.is_stopping and not self.has_ended and _handles_interrupts(self._process.pid):
            self._process.send_signal(signal.SIGINT)
            self.is_stopping = True

    def trace(self) -> bytes:
        """Returns the output of a run that has ended, or raises OpprofError if it is unusable."""
        printed, disk = self._printed(), os.fstatvfs(self._trace.fileno())
        if disk.f_blocks and not disk.f_bavail and self._process.returncode:
            raise DiskFullError(f"{tempfile.gettempdir()} is full. Make room, or set TMPDIR.")
        if self._process.returncode or not (size := os.fstat(self._trace.fileno()).st_size):
            raise failure(printed, self._process.returncode)
        if size > _MAX_TRACE_BYTES:
            raise TooLargeError("they are too deep and change too fast. Give a lower --rate.")
        if self.failed_samples and "Samples: 0 " in printed:
            raise OpprofError("py-spy fails to read them. Try `pip install -U py-spy`.")
        return os.pread(self._trace.fileno(), size, 0)

    def origin_ns(self, length_ns: int) -> tuple[int, int]:
        """Returns the earliest and the latest time at which a trace of that length can start."""
        logged: dict[str, int] = {}
        for seconds, nanoseconds, module in _LOG_LINE.findall(self._printed()):
            wall_ns = int(datetime.fromisoformat(f"{seconds}+00:00").timestamp()) * 10**9
            logged.setdefault(module, wall_ns + int(nanoseconds) - self._wall_offset_ns)
        earliest_ns, latest_ns = self.began_ns, self._now_ns() - length_ns
        before_ns, after_ns = (logged.get(module, -1) for module in _LOGGED)
        if earliest_ns <= before_ns <= min(after_ns, latest_ns):
            if after_ns - before_ns < _USUAL_LOG_GAP_NS:
                return before_ns, before_ns + _USUAL_UNCERTAINTY_NS
            return before_ns, min(after_ns, latest_ns)
        return earliest_ns, max(earliest_ns, latest_ns)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._files.close()

    def _printed(self) -> str:
        return os.pread(self._log.fileno(), _MAX_LOG_BYTES, 0).decode("utf-8", "replace")


def try_on(pid: int) -> None:
    """Raises OpprofError unless py-spy can sample the process."""
    with closing(PySpyRun(pid, DEFAULT_RATE_HZ, time.monotonic_ns)) as run:
        while not run.has_ended:
            if run.is_ready():
                run.stop()
            time.sleep(0.02)
        run.trace()


def _start(
    program: str, pid: int, rate_hz: int, trace: IO[bytes], log: IO[bytes]
) -> subprocess.Popen[bytes]:
    # Without --idle, a thread that sleeps would seem to stay where it last ran.
    command = [program, "record", "--nonblocking", "--threads", "--idle", "--full-filenames"]
    command += [f"--pid={pid}", f"--rate={rate_hz}", f"--duration={_MAX_RUN_S}"]
    command += ["--format=chrometrace", f"--output=/proc/self/fd/{trace.fileno()}"]
    logging = {"RUST_LOG": ",".join(f"{each}=info" for each in _LOGGED), "RUST_LOG_STYLE": "never"}
    return subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _LAUNCHER, str(os.getpid()), *command],
        env=os.environ | logging | {"RUST_BACKTRACE": "0"},
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        pass_fds=[trace.fileno()],
        start_new_session=True,  # out of the reach of the terminal's Ctrl-C
    )


def _handles_interrupts(pid: int) -> bool:
    try:
        # The launcher has Python's handler, and a process has no command line while it execs.
        command_line = procfs.read(f"{pid}/cmdline")
        if not command_line or _LAUNCHER in command_line:
            return False
        return signal.SIGINT in procfs.signals_in(procfs.status(pid)["SigCgt"])
    except (OSError, KeyError):
        return True


def failure(printed: str, status: int) -> OpprofError:
    """Returns the cause and the remedy of a failed run, from what py-spy has printed."""
    if "permission denied" in printed.lower() or "not permitted" in printed:
        return RefusedError(f"py-spy may not read the program's memory. {_remedy_for_refusal()}")
    error = re.search(r"^[Ee]rror: (.{1,200})", printed, re.MULTILINE)
    cause = error[1].rstrip(".") if error else f"exit status {status}"
    if re.search("version|interpreter", cause, re.IGNORECASE):
        return OpprofError(
            f"py-spy does not know this Python ({cause}). Try `pip install -U py-spy`, or a "
            "standard build of CPython."
        )
    return OpprofError(f"py-spy failed ({cause}). Try `pip install -U py-spy`.")


def _remedy_for_refusal() -> str:
    scope = procfs.yama_scope()
    if scope >= 3:
        return "kernel.yama.ptrace_scope is 3, which forbids that until the next reboot."
    if os.geteuid() == 0:
        return "Grant the capability CAP_SYS_PTRACE, as with `docker run --cap-add SYS_PTRACE`."
    if scope:
        launch = "have opprof launch the program, " if scope == 1 else ""
        return (
            f"kernel.yama.ptrace_scope is {scope}: {launch}run opprof as root, or "
            "`sudo sysctl kernel.yama.ptrace_scope=0`."
        )
    return "Run opprof as root, or in a container with `--cap-add SYS_PTRACE`."
