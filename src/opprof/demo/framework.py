"""The core of a tiny framework, and the only place where it needs opprof's marks."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

import opprof


@dataclass(frozen=True, slots=True)
class Tensor:
    """A batch of rows. With `offsets`, sequence i is rows offsets[i] to offsets[i + 1]."""

    data: NDArray[Any]
    offsets: NDArray[np.intp] | None = None


@dataclass(frozen=True, slots=True)
class Meta:
    """All that is known about a tensor before it is computed."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    offsets: NDArray[np.intp] | None = None


class ShapeError(ValueError):
    pass


class Operator(ABC):
    name: ClassVar[str]

    def __init__(self, *, cache_shapes: bool = False) -> None:
        """`cache_shapes` is for an operator whose inputs have the same shapes on every call."""
        self._cache_shapes = cache_shapes
        self._meta: Meta | None = None

    @abstractmethod
    def infer_shape(self, *inputs: Tensor) -> Meta:
        """Check the inputs, and describe the output."""

    @abstractmethod
    def compute(self, out: NDArray[Any], *inputs: Tensor) -> None:
        """Fill in the output."""

    def __call__(self, *inputs: Tensor) -> Tensor:
        with opprof.op(self.name):
            opprof.shapes(*[tensor.data.shape for tensor in inputs])
            if self._meta is None or not self._cache_shapes:
                with opprof.phase("infershape"):
                    self._meta = self.infer_shape(*inputs)
            with opprof.phase("alloc"):
                out = np.empty(self._meta.shape, self._meta.dtype)
            with opprof.phase("compute"):
                self.compute(out, *inputs)
            return Tensor(out, self._meta.offsets)

    def require(self, condition: object, expected: str) -> None:
        if not condition:
            raise ShapeError(f"{self.name} needs {expected}")
