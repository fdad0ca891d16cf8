"""Finds where torch keeps an op's inputs and a tensor's sizes, by trying known ones."""

import struct
import sys
from functools import cache
from typing import Any

from ... import _native
from ...hooking.library import Library

_UNDEFINED_TENSOR = "_ZN3c1019UndefinedTensorImpl10_singletonE"
_SEARCHED_BYTES = 192
_DTYPE_NUMBER = 16  # in a torch.dtype object
# From the number of dimensions: ten words of sizes and strides, the storage offset and the count.
_SIZES_TO_DTYPE = 13 * 8
_UNKNOWN = "this build lays out its {} in an unknown way"


def switch_on() -> None:
    _prepare()
    _native.torch_shapes.add_callback()


@cache
def _prepare() -> None:
    torch = sys.modules["torch"]
    undefined = Library("libtorch_cpu.so").require(_UNDEFINED_TENSOR)
    _native.torch_shapes.begin_probe()  # until its end, this thread's ops are not counted
    try:
        with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
            sizes = _sizes_offset(torch)
            dtype = _dtype_offset(torch, sizes)
            custom_sizes = _custom_sizes_flag(torch, dtype)
            first, second, out = (_empty(torch, (0, 3)) for _ in range(3))
            _native.torch_shapes.expect(first._cdata, second._cdata, out._cdata)
            torch.cat([first, second], 0, out=out)
    finally:
        found_inputs = _native.torch_shapes.end_probe()
    if not found_inputs:
        raise RuntimeError(_UNKNOWN.format("ops' inputs"))
    _native.torch_shapes.set_layout(sizes, dtype, *custom_sizes, undefined, _dtype_names(torch))


def _empty(torch: Any, shape: tuple[int, ...], dtype: Any = None) -> Any:  # noqa: ANN401
    """Makes a tensor to probe. Every shape here has a 0 in it, so no memory is taken."""
    return torch.empty(shape, dtype=dtype or torch.float32, device="cpu")


def _words(*numbers: int) -> bytes:
    return struct.pack(f"={len(numbers)}q", *numbers)


def _fields(tensor: Any, offset: int, size: int) -> bytes:  # noqa: ANN401
    fields: bytes = _native.sites.peek(tensor._cdata + offset, size)
    return fields


def _sizes_offset(torch: Any) -> int:  # noqa: ANN401
    """Finds the sizes in a TensorImpl. Up to five follow their count; more are behind a pointer."""
    few, many = (0, 3, 5, 7, 11), (0, 2, 3, 5, 7, 11)
    sample, wanted = _empty(torch, few), _words(len(few), *few)
    for offset in range(0, _SEARCHED_BYTES, 8):  # a word at a time, so as to stay inside the object
        if _fields(sample, offset, len(wanted)) != wanted:
            continue
        tensor = _empty(torch, many)
        count, pointer = struct.unpack("=QQ", _fields(tensor, offset, 16))
        if count == len(many) and _native.sites.peek(pointer, 8 * count) == _words(*many):
            return offset
    raise RuntimeError(_UNKNOWN.format("sizes"))


def _dtype_offset(torch: Any, sizes: int) -> int:  # noqa: ANN401
    offset = sizes + _SIZES_TO_DTYPE
    for dtype in (torch.float32, torch.int64, torch.bool, torch.bfloat16):
        (number,) = struct.unpack("=H", _fields(_empty(torch, (0,), dtype), offset, 2))
        if number != _number_of(dtype) or not number:
            raise RuntimeError(_UNKNOWN.format("dtypes"))
    return offset


def _custom_sizes_flag(torch: Any, dtype: int) -> tuple[int, int]:  # noqa: ANN401
    """Finds the byte and the bit that say that a tensor computes its sizes in Python.

    It is the upper bit of the two that hold the sizes-and-strides policy, as 0, 1 or 2.
    """
    wrapper = type(
        "Probe", (torch.Tensor,), {"__torch_dispatch__": classmethod(lambda *_: NotImplemented)}
    )

    def flags(policy: str | None) -> int:
        tensor = torch.Tensor._make_wrapper_subclass(
            wrapper, (0,), device="cpu", dispatch_sizes_strides_policy=policy
        )
        return int.from_bytes(_fields(tensor, dtype, 16), "little")

    by_policy = [flags(policy) for policy in (None, "strides", "sizes")]
    for bit in range(16, 127):
        if [each >> bit & 3 for each in by_policy] == [0, 1, 2]:
            return dtype + (bit + 1) // 8, 1 << (bit + 1) % 8
    raise RuntimeError(_UNKNOWN.format("nested and symbolic tensors"))


def _number_of(dtype: object) -> int:
    return int(_native.sites.peek(id(dtype) + _DTYPE_NUMBER, 1)[0])


def _dtype_names(torch: Any) -> tuple[bytes, ...]:  # noqa: ANN401
    dtypes = [each for each in list(vars(torch).values()) if type(each) is torch.dtype]
    names = {_number_of(each): str(each).removeprefix("torch.").encode() for each in dtypes}
    return tuple(names.get(number, b"") for number in range(max(names) + 1))
