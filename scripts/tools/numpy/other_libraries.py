"""Prints a line for each installed library that reaches deep into NumPy."""

import importlib
import importlib.util
from typing import Any

import numpy as np

a = np.linspace(0.0, 1.0, 5)


def softmax(x: Any) -> Any:  # noqa: ANN401
    powers = np.exp(x - np.max(x)) + np.zeros(5)
    return powers / powers.sum()


def with_numba(numba: Any) -> object:  # noqa: ANN401
    add = numba.vectorize(["f8(f8, f8)"])(lambda x, y: x + y)
    dynamic = numba.vectorize(lambda x: 2 * x)
    return numba.njit(softmax)(a), add(a, a), add.reduce(a), dynamic(a), dynamic(np.arange(3))


def with_scipy(scipy: Any) -> object:  # noqa: ANN401
    sparse = scipy.sparse.eye(5)
    return scipy.special.erf(a), scipy.special.xlogy.outer(a, a), sparse @ a, scipy.stats.sem(a)


def with_pandas(pandas: Any) -> object:  # noqa: ANN401
    series = pandas.Series(a)
    return np.exp(series).tolist(), np.sum(series), np.add.reduce(series), series.agg(np.ptp)


def with_ml_dtypes(ml_dtypes: Any) -> object:  # noqa: ANN401
    halves = a.astype(ml_dtypes.bfloat16)
    return halves + halves, np.sum(halves), np.exp(halves)


def with_torch(torch: Any) -> object:  # noqa: ANN401
    graphs = []

    def backend(graph: Any, inputs: object) -> object:  # noqa: ANN401
        graphs.append([node.name for node in graph.graph.nodes])
        return graph.forward

    compiled = torch.compile(softmax, backend=backend, fullgraph=True)
    return compiled(a), compiled(a + 1), graphs


for check in (with_numba, with_scipy, with_pandas, with_ml_dtypes, with_torch):
    if importlib.util.find_spec(name := check.__name__.removeprefix("with_")):
        print(name, *repr(check(importlib.import_module(name))).split())
