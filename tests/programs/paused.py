"""Pauses of each kind, with the program's own figures for them as JSON. It needs no framework."""

import contextlib
import ctypes
import gc
import json
import os
import sys
import tempfile
import threading
import time
import traceback
import warnings
from pathlib import Path

# The other Pythons have no opprof installed, but the agent brings its marks along.
opprof = sys.__spec__._opprof_agent.module("_native")

timed_ns = {}
keep_the_gil = ctypes.PyDLL(None).usleep


@contextlib.contextmanager
def stopwatch(name):
    start_ns = time.monotonic_ns()
    yield
    timed_ns[name] = time.monotonic_ns() - start_ns


def work():
    with opprof.op("work"):
        pass


class Slow:
    """Garbage that makes its collection take 60 ms."""

    def __init__(self):
        self.cycle = self

    def __del__(self):
        keep_the_gil(60_000)


def beside(function):
    """Runs the function on another thread, which takes the GIL from this one."""
    may_start, has_ended = threading.Event(), []
    thread = threading.Thread(target=lambda: may_start.wait() and has_ended.append(function()))
    thread.start()
    may_start.set()
    while not has_ended:
        pass
    thread.join()
    return thread.native_id


def hold():
    keep_the_gil(80_000)  # holds


def collect_elsewhere():
    Slow()
    gc.collect()  # elsewhere


def write_modules(folder):
    sources = {
        "outer": "import time, inner; time.sleep(0.03)",
        "inner": "import time; time.sleep(0.03)",
        "runs_ops": "import time, __main__\nfor _ in range(5): __main__.work(); time.sleep(0.01)",
        "warns": "import warnings; warnings.warn('old', stacklevel=2)",
        "fails": "1 / 0",
        "late": "import time; time.sleep(0.1)",
    }
    for name, source in sources.items():
        Path(folder, f"{name}.py").write_text(source)
    sys.path.insert(0, folder)


def pause_in_every_way():
    work()
    Slow()
    with stopwatch("between"):
        gc.collect()  # between
    Slow()
    with opprof.op("interrupted"), opprof.phase("compute"), stopwatch("within"):
        gc.collect()  # within
    with stopwatch("import"):
        __import__("outer")  # imports
    __import__("runs_ops")
    with opprof.op("waits"), opprof.phase("compute"), stopwatch("gil"):
        timed_ns["holder"] = beside(hold)
    with stopwatch("elsewhere"):
        timed_ns["collector"] = beside(collect_elsewhere)
    if (child := os.fork()) == 0:
        work()
        beside(hold)
        work()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    work()


def imports_as_the_program_sees_them():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        __import__("warns")
    try:
        __import__("fails")
    except ZeroDivisionError as error:
        frames = [each.name for each in traceback.extract_tb(error.__traceback__)]
    return [Path(caught[0].filename).name, *frames]


def python_calls_in_a_collection():
    calls = []
    gc.collect()
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    gc.collect()
    sys.setprofile(None)
    return calls


def collect_at_the_recursion_limit():
    """A callback that failed here would be reported on stderr."""

    def descend():
        cycle = [[], [], []]
        cycle.append(cycle)
        descend()

    gc.set_threshold(1)
    gc.enable()
    with contextlib.suppress(RecursionError):
        descend()
    gc.disable()


warnings.simplefilter("ignore", DeprecationWarning)  # about forking after threads
gc.disable()
with tempfile.TemporaryDirectory() as modules:
    write_modules(modules)
    pause_in_every_way()
    __import__("late")
    seen = {"imports": imports_as_the_program_sees_them(), "calls": python_calls_in_a_collection()}
collect_at_the_recursion_limit()
print(json.dumps(timed_ns | seen))
# It still waits for the GIL, or holds it, while the interpreter exits.
threading.Thread(target=lambda: any(iter(lambda: 0, 1)), daemon=True).start()
