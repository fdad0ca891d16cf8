"""Uses NumPy in many ways, each in a range of its own, and prints all that a program could notice.

It needs no opprof, so that it runs beside any release of NumPy.
"""

import contextlib
import copy
import functools
import importlib
import os
import pickle
import runpy
import sys
import tempfile
import threading
import traceback
import warnings
from pathlib import Path

import numpy as np

package = getattr(sys.__spec__, "_opprof_agent", None)
agent = package and package.module("_native")
a, m = np.arange(1.0, 9.0), np.eye(3) + 1
folder = Path(tempfile.mkdtemp())
sys.path.insert(0, str(folder))
sys.dont_write_bytecode = True


def mark(kind, name):
    return getattr(agent, kind)(name) if agent else contextlib.nullcontext()


def case(function):
    with mark("range", function.__name__):
        result = function()
    with mark("range", "printing"):
        print(function.__name__, repr(result))


def failure(function):
    try:
        function()
    except Exception:
        return traceback.format_exc()


def module(name, code):
    (folder / f"{name}.py").write_text(f"import numpy as np, __main__\n{code}")
    importlib.invalidate_caches()
    return name


@case
def ufuncs():
    for _ in range(100):  # enough for the interpreter to specialise each call
        results = a + a, np.add(a, 1, dtype="f"), m @ m, -a, a < 3, np.exp(1.0), divmod(a, 3)
    return results


@case
def reductions():
    bound, into = np.add.reduce, np.empty(1, "i")
    for _ in range(100):
        np.multiply.at(into, [0, 0], 1)
        results = (
            (bound(a), np.add.reduce(m, axis=0), np.maximum.accumulate(a)),
            (np.add.reduceat(a, [0, 4]), np.subtract.outer(a, a)),
        )
    return results


@case
def functions():
    for _ in range(100):
        results = np.sum(a), np.mean(m, axis=0), np.linalg.solve(m, m), np.sort(a), np.dot(a, a)
    return results


@case
def methods():
    for _ in range(100):
        results = (
            m.dot(m),
            a.astype("i"),
            a.mean(),
            np.zeros(2),
            np.array([1]),
            a[1:],
            a.reshape(2, 4),
        )
    return results


@case
def late_modules():
    from numpy.lib import recfunctions

    return np.fft.fft(a), recfunctions.unstructured_to_structured(m)


@case
def many_short_loops():
    return np.add.reduce(np.zeros((100_000, 3)), axis=0)


@case
def imports():
    __import__(module("plain", "np.sin(__main__.a)"))
    importlib.reload(importlib.import_module(module("by_name", "np.ones(3).sum()")))
    failure(lambda: __import__(module("broken", "np.sin(__main__.a); 1 / 0")))
    code = "import threading; t = threading.Thread(target=np.cos, args=[1]); t.start(); t.join()"
    __import__(module("with_thread", f"{code}; np.sin(1)"))
    runpy.run_module(module("as_main", "np.tan(__main__.a)"), run_name="__main__")
    return np.sqrt(a)


@case
def in_a_mark():
    with mark("op", "mine"):
        return np.sum(a * a)


@case
def callbacks():
    def row_function(row):
        with mark("op", "callback"):
            return np.exp(row)

    return np.apply_along_axis(row_function, 1, m)


class Foreign:
    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        return ufunc is np.add, method, len(inputs), options, np.negative(a)

    def __array_function__(self, function, types, arguments, options):
        return function in {np.concatenate, np.sum, np.zeros}, types, options


class Subclass(np.ndarray):
    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        return ufunc.__name__, getattr(ufunc, method)(*(each.view(np.ndarray) for each in inputs))


@case
def overrides():
    foreign = Foreign()
    return (
        (a + foreign, np.add.reduce(foreign, axis=0), np.sum(foreign, axis=1)),
        (np.concatenate([foreign, foreign]), np.sqrt(a.view(Subclass))),
    )


@case
def metaclasses():
    asked = []

    class Nosy(type):
        def __getattr__(cls, name):
            asked.append(name)
            raise AttributeError(name)

    np.cumsum([1, 2], Nosy("Axis", (int,), {})(0))
    return asked


@case
def errors():
    with np.errstate(divide="raise"):
        raised = failure(lambda: a / 0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        np.log(a - 1), np.nanmean(a[:0]), a.astype("D").astype("d")
    return (
        [(str(each.message), each.filename, each.lineno) for each in caught],
        (raised, failure(lambda: a + m), failure(np.sum), failure(lambda: np.linalg.inv(m - m))),
        failure(lambda: np.add.reduce(np.array([[1, None], [1, 2], [3, 4]]))),
    )


@case
def identities():
    things = np.add, np.sum, np.linalg.solve, np.zeros, np.ndarray.dot
    return (
        [pickle.loads(pickle.dumps(each)) is copy.deepcopy(each) is each for each in things],
        [(type(each), each.__name__, each.__doc__) for each in things],
        pickle.loads(pickle.dumps(functools.partial(np.add.reduce)))(pickle.loads(pickle.dumps(a))),
    )


@case
def other_ufuncs():
    mine = np.frompyfunc(lambda x, y: x + y, 2, 1)
    return mine(a, a), mine.reduce(a)


@case
def threads():
    large = np.zeros(20_000)  # so that the loop lets go of the GIL

    def work():
        for _ in range(200):
            np.sinh(large)

    workers = [threading.Thread(target=work) for _ in range(3)]
    [each.start() for each in workers]
    [each.join() for each in workers]


@case
def fork_within_a_loop():
    class Forks:
        def __neg__(self):
            return os.fork()

    (child,) = -np.array([Forks()])
    if child == 0:
        os._exit(int(np.cbrt(27)))
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


for path in folder.iterdir():
    path.unlink()
folder.rmdir()
