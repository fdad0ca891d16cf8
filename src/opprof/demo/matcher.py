"""A pyramid text matcher: how well each title fits its query. The weights are random."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from opprof.demo import operators
from opprof.demo.framework import Tensor

VOCABULARY = 4096
BATCH = 4

_FIELDS = 2  # a text comes cut in two ways: into words, and into phrases
_WINDOWS = (2, 3, 4)
_HASHES = 4
_WIDTH = 64
_HIDDEN = 128


class Tower:
    """Turns texts into vectors, from their words and their hashed n-grams."""

    def __init__(self, random: np.random.Generator) -> None:
        def weights(*shape: int) -> NDArray[np.float32]:
            return random.normal(0, 0.1, shape).astype(np.float32)

        self._pool_words = operators.FusedEmbeddingSeqPool(weights(VOCABULARY, _WIDTH))
        self._pool_grams = operators.FusedEmbeddingSeqPool(weights(VOCABULARY, _WIDTH // _HASHES))
        self._levels = [
            (
                operators.SequenceEnumerate(window),
                operators.Hash(random.integers(1, 1 << 40, (window, _HASHES)), VOCABULARY),
            )
            for window in _WINDOWS
        ]
        self._sum = operators.Sum()
        self._softsign = operators.Softsign()
        self._fc = operators.FullyConnected(weights(_WIDTH, _HIDDEN), weights(_HIDDEN))

    def __call__(self, fields: list[Tensor]) -> Tensor:
        pooled = []
        for words in fields:
            pooled.append(self._pool_words(words))
            for enumerate_grams, hash_grams in self._levels:
                pooled.append(self._pool_grams(hash_grams(enumerate_grams(words))))
        return self._fc(self._softsign(self._sum(*pooled)))


class Matcher:
    def __init__(self, random: np.random.Generator, *, cache_shapes: bool) -> None:
        self._tower = Tower(random)
        # Texts differ in length, but their vectors do not, so this op can cache its shapes.
        self._cos_sim = operators.CosSim(cache_shapes=cache_shapes)

    def __call__(self, queries: list[Tensor], titles: list[Tensor]) -> Tensor:
        return self._cos_sim(self._tower(queries), self._tower(titles))


def random_texts(random: np.random.Generator, longest: int) -> list[Tensor]:
    fields = []
    for _ in range(_FIELDS):
        offsets = np.append(0, random.integers(2, longest, BATCH, endpoint=True).cumsum())
        fields.append(Tensor(random.integers(1, VOCABULARY, (offsets[-1], 1)), offsets))
    return fields
