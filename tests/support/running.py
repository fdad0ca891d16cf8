"""Programs that run with no preparation, and the viewers that attach to them."""

import ast
import os
import re
import signal
import subprocess
from pathlib import Path

import numpy as np
import psutil
import pytest

import opprof
from tests.support.helpers import OPPROF, python, run, wait_for

NOBODY = 65534
# Launching loads the installed file, and attaching loads a copy of it from memory.
# A Python without os.memfd_create, such as conda's, loads it from a file that has no name.
AGENT_LIBRARY = r"/opprof/instrument/_native\.[^/]*$|^/memfd:opprof-agent|/#\d+ \(deleted\)$"
_SEIZE = "import ctypes, sys; sys.exit(ctypes.CDLL(None).ptrace(0x4206, int(sys.argv[1]), 0, 0))"


def as_user(uid):
    """A prefix for a command. It may still read the checkout and its Python, wherever they are."""
    if os.geteuid() != 0:
        pytest.skip("changing the user takes root")
    reading = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    return require(["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups", *reading])


def require(prefix):
    try:
        works = run([*prefix, "true"]).returncode == 0
    except FileNotFoundError:
        works = False
    if not works:
        pytest.skip(f"`{' '.join(prefix)}` does not work here")
    return prefix


def require_ptrace():
    """Skips the test unless a process may trace its sibling. The probe uses no opprof code."""
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as sibling:
        if run(python(_SEIZE, sibling.pid)).returncode:
            pytest.skip("ptrace is not permitted here")


class Program(subprocess.Popen):
    """For programs/obedient.py, `do` runs statements and returns the last one's value."""

    def __init__(self, command, **options):
        pipe = subprocess.PIPE
        streams = {"stdin": pipe, "stdout": pipe, "stderr": pipe}
        command = list(map(str, command))
        super().__init__(command, **streams, text=True, start_new_session=True, **options)

    def tell(self, *lines):
        print(repr(lines), file=self.stdin, flush=True)

    def answer(self):
        line = self.stdout.readline()
        assert line, f"status {self.wait()}: {self.stderr.read()}"
        return ast.literal_eval(line)

    def do(self, *lines):
        self.tell(*lines)
        return self.answer()

    def mark(self, count, name="work"):
        self.do("import opprof", f"for _ in range({count}):\n with opprof.op({name!r}): pass", "0")

    def assert_ends_well(self):
        assert (self.communicate(timeout=60), self.returncode) == (("", ""), 0)


class Viewer(Program):
    def __init__(self, pid, snapshot, *flags, prefix=(), **options):
        self.snapshot = snapshot
        super().__init__(
            [*prefix, *OPPROF, "record", "--pid", pid, "-o", snapshot, *flags], **options
        )

    def wait_until_attached(self):
        while "attached to process" not in (line := self.stderr.readline()):
            assert "waiting for" in line, line + self.stderr.read()
        self.greeting = line
        return self

    def detach(self):
        self.send_signal(signal.SIGINT)
        return self.result()

    def result(self):
        stdout, stderr = self.communicate(timeout=60)
        assert (stdout, self.returncode) == ("", 0), stderr
        return opprof.load(self.snapshot)


def status(pid, field):
    return re.search(rf"^{field}:\s*(.*)", Path(f"/proc/{pid}/status").read_text(), re.M)[1]


def footprint(pid):
    """What would pile up if attaching leaked."""
    process = psutil.Process(pid)
    mappings = len(Path(f"/proc/{pid}/maps").read_text().splitlines())
    return process.num_threads(), process.num_fds(), mappings


def wait_until_asleep(pid):
    wait_for(lambda: status(pid, "State").startswith("S"))


def hooked_slots(pid, libraries="libtorch|libc10"):
    """How many words in the libraries' data point into the agent, read from outside."""
    lines = [line.split() for line in Path(f"/proc/{pid}/maps").read_text().splitlines()]
    spans = [(*(int(each, 16) for each in line[0].split("-")), line) for line in lines]
    agent = [
        (start, end)
        for start, end, line in spans
        if line[1] == "r-xp" and re.search(AGENT_LIBRARY, " ".join(line[5:]))
    ]
    count, is_after_code = 0, {}
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for start, end, line in spans:
            if not re.search(libraries, line[-1]):
                continue
            is_after_code[line[-1]] = is_after_code.get(line[-1]) or "x" in line[1]
            if is_after_code[line[-1]] and line[1] in ("r--p", "rw-p") and end - start < 1 << 25:
                words = np.frombuffer(os.pread(memory.fileno(), end - start, start), np.uint64)
                count += sum(((low <= words) & (words < high)).sum() for low, high in agent)
    return int(count)
