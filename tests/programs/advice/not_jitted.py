"""JAX runs a step op by op."""

import importlib.util

from stopwatch import laps, main


def why_not_here(is_quiet):
    return None if importlib.util.find_spec("jax") else "JAX needs Python 3.11"


def _simulate(is_jitted):
    import jax

    def step(x):
        return jax.numpy.sin(x) * 0.5 + x[0]  # blamed: slow_1

    x, step = jax.numpy.ones(8), jax.jit(step) if is_jitted else step
    for _ in laps():
        x = step(x)


def slow_1():
    _simulate(is_jitted=False)


def cure_1():
    _simulate(is_jitted=True)


def _train(is_jitted):
    import jax

    def step(w):
        return w - 0.01 * jax.grad(lambda w: jax.numpy.tanh(w @ w).sum())(w)  # blamed: slow_2

    weights, step = jax.numpy.ones((64, 64)), jax.jit(step) if is_jitted else step
    for _ in laps():
        weights = step(weights).block_until_ready()


def slow_2():
    _train(is_jitted=False)


def cure_2():
    _train(is_jitted=True)


main(globals())
