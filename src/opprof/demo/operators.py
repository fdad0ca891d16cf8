"""The seven operators of a pyramid text matcher."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from opprof.demo.framework import Meta, Operator, Tensor

_SMALLEST_NORM = 1e-12


class SequenceOperator(Operator):
    def offsets_of(self, ids: Tensor) -> NDArray[np.intp]:
        self.require(ids.data.ndim == 2 and ids.data.dtype == np.int64, "a matrix of int64 ids")
        self.require(ids.offsets is not None, "sequences")
        assert ids.offsets is not None
        self.require(ids.offsets[-1] == len(ids.data), "offsets that cover every row")
        return ids.offsets


class SequenceEnumerate(SequenceOperator):
    """Each word with the ones that follow it, padded with 0 at the end of its sequence."""

    name = "sequence_enumerate"

    def __init__(self, window: int) -> None:
        super().__init__()
        self._steps = np.arange(window)

    def infer_shape(self, *inputs: Tensor) -> Meta:
        (words,) = inputs
        offsets = self.offsets_of(words)
        self.require(words.data.shape[1] == 1, "one word in each row")
        return Meta((len(words.data), len(self._steps)), words.data.dtype, offsets)

    def compute(self, out: NDArray[Any], *inputs: Tensor) -> None:
        (words,) = inputs
        assert words.offsets is not None
        positions = np.arange(len(out))[:, None] + self._steps
        ends = words.offsets[1:].repeat(words.offsets[1:] - words.offsets[:-1])
        words.data.take(positions, out=out, mode="clip")
        out *= positions < ends[:, None]


class Hash(SequenceOperator):
    """Several hashes of each row, as rows of an embedding table."""

    name = "hash"

    def __init__(self, seeds: NDArray[np.int64], buckets: int) -> None:
        super().__init__()
        self._seeds = seeds
        self._buckets = buckets

    def infer_shape(self, *inputs: Tensor) -> Meta:
        (grams,) = inputs
        offsets = self.offsets_of(grams)
        self.require(grams.data.shape[1] == len(self._seeds), "a seed for each word of a row")
        return Meta((len(grams.data), self._seeds.shape[1]), grams.data.dtype, offsets)

    def compute(self, out: NDArray[Any], *inputs: Tensor) -> None:
        np.matmul(inputs[0].data, self._seeds, out=out)
        for multiplier in (0x2545F4914F6CDD1D, 0x5851F42D4C957F2D):
            out ^= out >> 29
            out *= multiplier
        out %= self._buckets


class FusedEmbeddingSeqPool(SequenceOperator):
    """Looks up each id, and adds up the embeddings of each sequence."""

    name = "fused_embedding_seq_pool"

    def __init__(self, table: NDArray[np.float32]) -> None:
        super().__init__()
        self._table = table

    def infer_shape(self, *inputs: Tensor) -> Meta:
        (ids,) = inputs
        sequences = len(self.offsets_of(ids)) - 1
        return Meta((sequences, ids.data.shape[1] * self._table.shape[1]), self._table.dtype)

    def compute(self, out: NDArray[Any], *inputs: Tensor) -> None:
        (ids,) = inputs
        assert ids.offsets is not None
        embeddings = self._table.take(ids.data, axis=0).reshape(len(ids.data), -1)
        np.add.reduceat(embeddings, ids.offsets[:-1], axis=0, out=out)


class Sum(Operator):
    name = "sum"

    def infer_shape(self, *inputs: Tensor) -> Meta:
        self.require(len(inputs) >= 2, "two inputs or more")
        first = inputs[0].data
        self.require(all(each.data.shape == first.shape for each in inputs), "inputs of one shape")
        return Meta(first.shape, first.dtype)

    def compute(self, out: NDArray[Any], *inputs: Tensor) -> None:
        np.add(inputs[0].data, inputs[1].data, out=out)
        for tensor in inputs[2:]:
            out += tensor.data


class Softsign(Operator):
    name = "softsign"

    def infer_shape(self, *inputs: Tensor) -> Meta:
        (x,) = inputs
        self.require(x.data.dtype.kind == "f", "floating-point input")
        return Meta(x.data.shape, x.data.dtype, x.offsets)

    def compute(self, out: NDArray[Any], *inputs: Tensor) -> None:
        np.abs(inputs[0].data, out=out)
        out += 1
        np.divide(inputs[0].data, out, out=out)


class FullyConnected(Operator):
    name = "fc"

    def __init__(self, weight: NDArray[np.float32], bias: NDArray[np.float32]) -> None:
        super().__init__()
        self._weight = weight
        self._bias = bias

    def infer_shape(self, *inputs: Tensor) -> Meta:
        (x,) = inputs
        inner, outer = self._weight.shape
        self.require(x.data.shape[-1] == inner, "rows as long as the weight's columns")
        return Meta((*x.data.shape[:-1], outer), np.result_type(x.data, self._weight), x.offsets)

    def compute(self, out: NDArray[Any], *inputs: Tensor) -> None:
        np.matmul(inputs[0].data, self._weight, out=out)
        out += self._bias


class CosSim(Operator):
    """The cosine of the angle between each pair of rows. Either side may be a single row."""

    name = "cos_sim"

    def infer_shape(self, *inputs: Tensor) -> Meta:
        x, y = (tensor.data for tensor in inputs)
        # As in many frameworks, each message is built whether or not its check fails.
        for side in (x, y):
            self.require(side.ndim >= 2, f"a batch of vectors, {_given(x, y)}")
            self.require(side.shape[-1] > 0, f"vectors that are not empty, {_given(x, y)}")
            self.require(side.dtype.kind == "f", f"floating-point input, {_given(x, y)}")
        self.require(x.shape[-1] == y.shape[-1], f"vectors of one length, {_given(x, y)}")
        batch = np.broadcast_shapes(x.shape[:-1], y.shape[:-1])
        return Meta((*batch, 1), np.result_type(x, y))

    def compute(self, out: NDArray[Any], *inputs: Tensor) -> None:
        x, y = (tensor.data for tensor in inputs)
        squared_norms = _row_products(x, x) * _row_products(y, y)
        np.divide(_row_products(x, y), np.sqrt(squared_norms + _SMALLEST_NORM), out=out)


def _given(*arrays: NDArray[Any]) -> str:
    return "but has " + " and ".join(f"{each.dtype} {list(each.shape)}" for each in arrays)


def _row_products(x: NDArray[Any], y: NDArray[Any]) -> NDArray[Any]:
    products: NDArray[Any] = np.add.reduce(x * y, axis=-1, keepdims=True)
    return products
