"""Works out an op's FLOPs from the shapes in a trace, as adapters/torch/flops.cpp counts them."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import prod
from typing import Any

from opprof.formats.traces import fields
from opprof.model.totals import MAX_FIGURE

Sizes = Sequence[int]
_MAX_DIMENSIONS = 16


class _Inputs:
    def __init__(self, args: Mapping[str, Any]) -> None:
        self._args = args

    def sizes(self, index: int) -> Sizes:
        return _numbers(self._args["Input Dims"][index])

    def values(self, index: int) -> Sizes:
        """Parses an argument such as "[2, 2]" or "False". Traces have these since torch 2.1."""
        value = json.loads(self._args["Concrete Inputs"][index][:200].lower())
        return _numbers(value if isinstance(value, list) else [value])


def _numbers(written: Sequence[Any]) -> Sizes:
    if not 0 < len(written) <= _MAX_DIMENSIONS:
        raise ValueError(written)
    if not all(isinstance(each, int) and 0 <= each < MAX_FIGURE for each in written):
        raise ValueError(written)
    return written


def _matrix_product(first: int, inputs: _Inputs) -> int:
    left, right = inputs.sizes(first), inputs.sizes(first + 1)
    return 2 * prod(left) * (right[-1] if len(right) > 1 else 1)


def _convolution(inputs: _Inputs) -> int:
    image, weight = inputs.sizes(0), inputs.sizes(1)
    if inputs.values(6)[0]:  # transposed
        return 2 * prod(image) * prod(weight[1:])
    # One value stands for all dimensions.
    geometry = (list(inputs.values(index)) * len(weight) for index in (3, 4, 5))
    output = (
        (size + 2 * padding - dilation * (kernel - 1) - 1) // stride + 1
        for size, kernel, stride, padding, dilation in zip(
            image[2:], weight[2:], *geometry, strict=False
        )
    )
    return 2 * image[0] * prod(output) * prod(weight)


def _convolution_backward(inputs: _Inputs) -> int:
    is_transposed, passes = inputs.values(7)[0], sum(inputs.values(10)[:2])
    return passes * 2 * prod(inputs.sizes(1 if is_transposed else 0)) * prod(inputs.sizes(2)[1:])


def _attention(first: int, of_queries: int, of_values: int, inputs: _Inputs) -> int:
    query, value = inputs.sizes(first), inputs.sizes(first + 2)
    return 2 * prod(query[:-1]) * value[-2] * (of_queries * query[-1] + of_values * value[-1])


_ATTENTIONS = [
    f"aten::_scaled_dot_product_{kind}"
    for kind in (
        "flash_attention_for_cpu",
        "flash_attention",
        "efficient_attention",
        "cudnn_attention",
    )
]
_WITH_BIAS = (
    "aten::addmm",
    "aten::addmm_",
    "aten::baddbmm",
    "aten::baddbmm_",
    "aten::addmv",
    "aten::addmv_",
)
FORMULAS: Mapping[str, Callable[[_Inputs], int]] = {
    **dict.fromkeys(("aten::mm", "aten::bmm"), partial(_matrix_product, 0)),
    **dict.fromkeys((*_WITH_BIAS, "aten::_addmm_activation"), partial(_matrix_product, 1)),
    "aten::_convolution": _convolution,
    "aten::convolution_backward": _convolution_backward,
    **dict.fromkeys(_ATTENTIONS, partial(_attention, 0, 1, 1)),
    **{f"{name}_backward": partial(_attention, 1, 3, 2) for name in _ATTENTIONS},
}


def flops_of(name: str, args: Mapping[str, Any]) -> int:
    """Returns 0 where the trace does not give all that the op's formula needs."""
    try:
        flops = FORMULAS[name](_Inputs(args))
    except fields.BAD_VALUE:
        return 0
    return flops if 0 < flops < MAX_FIGURE else 0
