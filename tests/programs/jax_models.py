"""Programs that use JAX. The first argument names one."""

import hashlib
import json
import sys
import tempfile
from collections import Counter, namedtuple
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

STEPS = 6


def transformer_step(width=64, tokens=32, layers=2, batch=4, vocabulary=256):
    """Returns a jitted training step of a small transformer, and its first weights."""
    random = np.random.default_rng(0)

    def matrix(*shape):
        return jnp.asarray(random.normal(0, 0.05, shape), jnp.float32)

    weights = {
        "embedding": matrix(vocabulary, width),
        "attention": matrix(layers, 4, width, width),
        "up": matrix(layers, width, 4 * width),
        "down": matrix(layers, 4 * width, width),
    }
    text = random.integers(0, vocabulary, (batch, tokens + 1))

    def block(x, layer):
        attention, up, down = layer
        query, key, value = (jax.nn.standardize(x) @ attention[at] for at in range(3))
        scores = jnp.where(np.tri(tokens), query @ key.swapaxes(1, 2) / width**0.5, -1e9)
        x += jax.nn.softmax(scores) @ value @ attention[3]
        return x + jax.nn.gelu(jax.nn.standardize(x) @ up) @ down, None

    def loss(weights):
        stacked = weights["attention"], weights["up"], weights["down"]
        x, _ = jax.lax.scan(block, weights["embedding"][text[:, :-1]], stacked)
        scores = jax.nn.log_softmax(x @ weights["embedding"].T)
        return -jnp.take_along_axis(scores, text[:, 1:, None], -1).mean()

    @jax.jit
    def train(weights):
        return jax.tree.map(lambda old, slope: old - 0.1 * slope, weights, jax.grad(loss)(weights))

    return train, jax.block_until_ready(weights)


def training():
    """Returns a hash of the trained weights, and jax.profiler's count of each XLA op."""
    train, weights = transformer_step(width=128)
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder):
            for _ in range(STEPS):
                weights = train(weights)  # the call
            jax.block_until_ready(weights)
        data = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb"))))
    events = (event for plane in data.planes for line in plane.lines for event in line.events)
    counts = Counter(e.name for e in events if dict(e.stats).get("hlo_module") == "jit_train")
    stored = b"".join(np.asarray(each).tobytes() for each in jax.tree.leaves(weights))
    return {"hash": hashlib.sha256(stored).hexdigest(), "counts": counts}


def products():
    """Nearly all of its loop is XLA's matrix products, which numpy.asarray waits for."""
    weights, x = jnp.full((700, 700), 1e-3), np.ones((700, 700), np.float32)
    layer = jax.jit(lambda weights, x: jnp.tanh(jnp.tanh(x @ weights) @ weights))
    for _ in range(100):
        np.asarray(layer(weights, x))  # the wait


def retraces():
    @jax.jit
    def scale(x):
        return x * np.sqrt(np.float32(4))

    for size in (3, 3, 5):
        scale(np.ones(size, np.float32))
    try:
        jax.jit(lambda x: x @ x)(np.ones((2, 3)))
    except TypeError as error:
        failure = str(error)
    for _ in range(4):
        jax.lax.sin(np.ones(2, np.float32))  # the primitive
    double = jax.jit(lambda x: jax.pure_callback(np.negative, x, x))
    return [failure, double(np.ones(2, np.float32)).tolist()]


def products_in_threads():
    weights = jnp.full((500, 500), 1e-3)
    layer = jax.jit(lambda x: jnp.tanh(jnp.tanh(x @ x) @ x))
    layer(weights).block_until_ready()
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda _: float(np.asarray(layer(weights))[0, 0]), range(300)))


def products_behind_python():
    """Python never waits, because its own work takes longer than XLA's."""
    x, square = jnp.ones((300, 300)), jax.jit(lambda x: x @ x)
    for _ in range(200):
        square(x)
        sum(range(300_000))


def reasons():
    """Each function is compiled again for another reason."""
    Batch = namedtuple("Batch", "x")

    def in_tuple(count, batch):
        return batch.x * count

    def in_partial(factor, x):
        return x * factor

    def static(count, x, factor):
        return x * factor * count

    def under_grad(x):
        return jnp.cos(x).sum()

    functions = jax.jit(in_tuple), jax.jit(partial(in_partial, 2))
    for size in (1, 2):
        functions[0](size, Batch(np.ones(size, "f")))
        functions[1](np.ones(size, "f"))
        jax.jit(static, static_argnums=2)(size, np.ones(1, "f"), size)
    jax.grad(jax.jit(under_grad))(np.ones(2, "f"))
    jax.jit(under_grad).lower(1.0).compile()(1.0)
    for size in range(1, 10):
        jax.lax.tanh(np.ones(size, "f"))
        jax.lax.scan(lambda x, _: (x, None), np.ones(1, "f"), length=2)


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]]()))
