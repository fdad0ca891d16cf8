"""Marks at known lines. It prints what Python itself says the site of each call was."""

import collections
import json
import sys
import threading

# The other Pythons have no opprof installed, but the agent brings its marks along.
op = sys.__spec__._opprof_agent.module("_native").op
expected = collections.Counter()


def noted(name):
    frame = sys._getframe(1)
    path = frame.f_code.co_filename.encode("utf-8", "surrogateescape")
    expected[f"{name} {path.decode('utf-8', 'backslashreplace')}:{frame.f_lineno}"] += 1
    return op(name)


def generated(name, filename, blank_lines):
    source = "\n" * blank_lines + f"with noted({name!r}): pass"
    exec(compile(source, filename, "exec"))


def steps():
    for _ in range(50):
        with noted("generator"):
            pass
        yield


async def waits():
    with noted("coroutine"):
        pass


class Built:
    def __init__(self):
        with noted("constructor"):
            pass


def loops():
    for turn in range(500):
        if turn % 3:
            with noted("loop"):
                continue
        try:
            with noted("loop"):
                raise KeyError
        except KeyError:
            Built()


# Each code object takes the address of the one before, and differs only in its file or its lines.
for turn in range(3000):
    generated("churn", f"<generated {turn % 7}>", turn % 11 * 30)
    exec(compile("def f():\n" + "\n" * (turn % 5) + " with noted('body'): pass\nf()", "f", "exec"))
for filename in ("/é.py", "/模型.py", "/🙂.py", "/bad\udcff.py", "/a:b\n\x1b[31m[/red].py"):
    generated("odd path", filename, 70_000)
loops()
list(steps())
next(waits().__await__(), None)
thread = threading.Thread(target=loops)
thread.start()
thread.join()
print(json.dumps(expected))
