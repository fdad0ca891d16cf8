"""Runs a four-layer encoder on every core, and times each step. It knows nothing of opprof.

The argument is a socket's descriptor. Each line there gives the seconds to run for, and 1 to use
torch.profiler. The answer is a line with each step's nanoseconds.
"""

import contextlib
import itertools
import os
import socket
import sys
import time

import torch


def main(connection: socket.socket) -> None:
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    # With ReLU or GELU, torch would run each layer as one op, which costs a profiler far less.
    layer = torch.nn.TransformerEncoderLayer(
        256, 4, 1024, activation=torch.nn.SiLU(), batch_first=True
    )
    model = torch.nn.TransformerEncoder(layer, 4, enable_nested_tensor=False).eval()
    tokens = torch.randn(1, 32, 256)
    file = connection.makefile("rw")
    for line in file:
        duration_s, uses_profiler = map(float, line.split())
        profiler = torch.profiler.profile() if uses_profiler else contextlib.nullcontext()
        with profiler, torch.inference_mode():
            times_ns = [time.perf_counter_ns()]
            while times_ns[-1] - times_ns[0] < duration_s * 1e9:
                model(tokens)
                times_ns.append(time.perf_counter_ns())
        print(*(end - start for start, end in itertools.pairwise(times_ns)), file=file, flush=True)


if __name__ == "__main__":
    main(socket.socket(fileno=int(sys.argv[1])))
