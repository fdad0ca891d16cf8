"""Writes a hash of each OpInfo sample's result to a JSON file. It knows nothing of opprof."""

import hashlib
import json
import struct
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch.testing._internal.common_methods_invocations import op_db


def bits(value: Any) -> Iterator[bytes]:  # noqa: ANN401
    if isinstance(value, torch.Tensor):
        yield repr((value.dtype, value.shape, value.layout)).encode()
        plain = value.detach().to_dense().resolve_conj().resolve_neg().reshape(-1)
        yield plain.clone(memory_format=torch.contiguous_format).view(torch.uint8).numpy().tobytes()
    elif isinstance(value, tuple | list):
        for each in value:
            yield from bits(each)
    else:
        yield struct.pack("d", value) if isinstance(value, float) else repr(value).encode()


def hashes(info: Any, dtype: Any) -> Iterator[str]:  # noqa: ANN401
    torch.manual_seed(0)
    for sample in info.sample_inputs("cpu", dtype):
        try:
            result = info(sample.input, *sample.args, **sample.kwargs)
        except Exception as error:
            result = type(error).__name__, str(error).partition("\n")[0]
        yield hashlib.sha1(b"".join(bits(result))).hexdigest()


def quantised_scales() -> list[str]:
    """Covers results in a floating-point register, which among the OpInfos only `item` has."""
    tensors = (torch.quantize_per_tensor(torch.ones(2), n / 7, 0, torch.qint8) for n in range(1, 9))
    return [tensor.q_scale().hex() for tensor in tensors]


def main(output: str) -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    torch.use_deterministic_algorithms(True, warn_only=True)  # which fills new memory
    found = {"q_scale": quantised_scales()}
    for info in op_db:
        supported = info.supported_dtypes("cpu")
        for dtype in (torch.float32, torch.int64, torch.complex128):
            if dtype in supported:
                found[f"{info.name} {info.variant_test_name} {dtype}"] = list(hashes(info, dtype))
    Path(output).write_text(json.dumps({"version": torch.__version__, "hashes": found}))


if __name__ == "__main__":
    main(sys.argv[1])
