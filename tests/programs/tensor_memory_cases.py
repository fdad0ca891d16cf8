"""Uses tensor memory in torch, in Paddle and in a forked child. Prints Paddle's own figures.

tensor_memory_cases.py LIBRARY: the library stands for torch's CUDA allocator.
"""

import ctypes
import json
import os
import sys
import time

import opprof

cuda = ctypes.CDLL(sys.argv[1])
cuda.report.argtypes = (ctypes.c_int64, ctypes.c_size_t, ctypes.c_int)

import torch  # noqa: E402

torch.set_num_threads(1)
early, kept = torch.zeros(1000, dtype=torch.uint8), torch.zeros(50_000, dtype=torch.uint8)
time.sleep(0.1)  # the warm-up ends
with opprof.op("release"):
    del early
with opprof.op("on the gpu"):
    cuda.report(512, 4096, 1)
    cuda.report(-1024, 3072, 1)

if (child := os.fork()) == 0:
    torch.empty(0)
    time.sleep(0.1)
    with opprof.op("in the child"):
        fresh = torch.zeros(300, dtype=torch.uint8)
        del kept
    os._exit(0)
os.waitpid(child, 0)
with opprof.op("parallel"):
    cuda.allocate_on_three_threads(ctypes.c_size_t(64))
last = torch.empty(7, dtype=torch.uint8)

import paddle  # noqa: E402


def in_use():
    return paddle.base.core.host_memory_stat_current_value("Allocated", 0)


x = paddle.ones([64, 64])
net, results = {}, []
for name in ("matmul", "add", "concat"):
    before = in_use()
    results.append(paddle.concat([x, x]) if name == "concat" else getattr(paddle, name)(x, x))
    net[name] = in_use() - before
with opprof.op("paddle release"):
    before = in_use()
    results.pop()
    net["paddle release"] = in_use() - before
print(json.dumps({"net": net, "in_use": in_use()}), flush=True)
os._exit(0)  # with the tensors alive
