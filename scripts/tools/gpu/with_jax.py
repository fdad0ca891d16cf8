"""The checks' work in JAX."""

import contextlib
import os
import tempfile
from collections import Counter
from collections.abc import Iterator

import jax

from tools.gpu.backend import Backend


class Work(Backend):
    def __init__(self) -> None:
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        self._few = jax.device_put(jax.numpy.ones(8), jax.devices("gpu")[0])
        self._add = jax.jit(lambda values: values + 1)
        self.tiny()

    def tiny(self) -> None:
        self._few = self._add(self._few)

    def synchronize(self) -> None:
        self._few.block_until_ready()

    @contextlib.contextmanager
    def peer(self) -> Iterator[Counter[str]]:
        with tempfile.TemporaryDirectory() as folder, jax.profiler.trace(folder):
            yield Counter()
