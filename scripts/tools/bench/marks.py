"""A mark against a `contextlib.contextmanager` block. They take turns in one process."""

import contextlib
import random
import timeit
from collections.abc import Iterator

import opprof
from tools.bench.figure import Figure, mean_ratio

_ROUNDS, _BLOCKS, _CALLS = 30, 20, 1000
_PEER = 'with block("name"): pass'
_MARK = 'with op("name"): pass'


@contextlib.contextmanager
def _block(name: str) -> Iterator[None]:
    yield


def measure() -> Iterator[Figure]:
    modes = {
        "peer": (_PEER, None),
        "the same again (control)": (_PEER, None),
        "a mark, profiled": (_MARK, 0.3),
        "a mark, not profiled": (_MARK, 0.15),
    }
    rounds = [
        {
            mode: _quickest_ns(modes[mode][0], is_profiled=mode == "a mark, profiled")
            for mode in random.sample(list(modes), len(modes))
        }
        for _ in range(_ROUNDS)
    ]
    yield Figure("a contextmanager block", min(each["peer"] for each in rounds), " ns")
    for mode, (_, at_most) in list(modes.items())[1:]:
        yield mean_ratio(mode, [each[mode] / each["peer"] for each in rounds], at_most)


def _quickest_ns(statement: str, *, is_profiled: bool) -> float:
    timer = timeit.Timer(statement, globals={"block": _block, "op": opprof.op})
    with opprof.profile(gpu=False) if is_profiled else contextlib.nullcontext() as run:
        quickest_s = min(timer.repeat(_BLOCKS, _CALLS))
    if run is not None and run.result().ops["name"].calls != _BLOCKS * _CALLS:
        raise RuntimeError("opprof missed marks")
    return quickest_s / _CALLS * 1e9
