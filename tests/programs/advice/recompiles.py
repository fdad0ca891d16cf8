"""A compiled function is compiled again for each new input."""

import importlib.util

from stopwatch import laps, main


def why_not_here(is_quiet):
    return None if importlib.util.find_spec("jax") else "JAX needs Python 3.11"


def _serve(is_dynamic):
    import torch

    torch._dynamo.config.recompile_limit = 1000
    weights = torch.ones(1024, 1024)
    encode = torch.compile(lambda x: (x @ weights).relu(), backend="aot_eager", dynamic=is_dynamic)
    for lap in laps():
        encode(torch.ones(500 + lap % 100, 1024))  # blamed: slow_1


def slow_1():
    _serve(is_dynamic=False)


def cure_1():
    _serve(is_dynamic=True)


def slow_2():
    import jax

    x = jax.numpy.ones((600, 600))
    for lap in laps():
        scale = 1 + lap
        jax.jit(lambda x: (x @ x) * scale)(x).block_until_ready()  # noqa: B023  # blamed: slow_2


def cure_2():
    import jax

    x, step = jax.numpy.ones((600, 600)), jax.jit(lambda x, scale: (x @ x) * scale)
    for lap in laps():
        step(x, 1 + lap).block_until_ready()


def slow_in_eager_mode():
    import jax
    import numpy as np

    for lap in laps(seconds=2, at_least=30):
        jax.numpy.tanh(np.ones(1 + lap, "f")).block_until_ready()


main(globals())
