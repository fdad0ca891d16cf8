"""Prints the processor's floating-point flags after ops that do and do not set them."""

import ctypes
import json

import torch

torch.set_num_threads(1)
libm, environment = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
MXCSR, FLAGS, DENORMAL = 7, 0x3F, 0x02


def flags_after(function, before):
    libm.fegetenv(environment)
    environment[MXCSR] = environment[MXCSR] & ~FLAGS | before
    libm.fesetenv(environment)
    function()
    libm.fegetenv(environment)
    return environment[MXCSR] & FLAGS


ones, tiny = torch.ones(64), torch.full((64,), 1e-40)
ones_array, tiny_array = ones.numpy(), tiny.numpy()
functions = {
    "torch": lambda: ones * ones,
    "torch, denormal": lambda: tiny * ones,
    "numpy": lambda: ones_array * ones_array,
    "numpy, denormal": lambda: tiny_array * ones_array,
}
seen = {}
for name, function in functions.items():
    function()
    for before in (0, DENORMAL):
        seen[f"{name}, from {before}"] = sorted(
            {flags_after(function, before) for _ in range(3000)}
        )
print(json.dumps(seen))
