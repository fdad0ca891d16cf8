"""Gives the GPU work of a torch.profiler trace to the fake driver, as if it had just run."""

import gzip
import json
import re
import sys
import time
from decimal import Decimal

from tests.support.gpu import cuda

KINDS = {
    **dict.fromkeys(("kernel", "Kernel"), cuda.KERNEL),
    **dict.fromkeys(("gpu_memcpy", "Memcpy"), cuda.MEMCPY),
    **dict.fromkeys(("gpu_memset", "Memset"), cuda.MEMSET),
}

with gzip.open(sys.argv[1]) as file:
    events = json.load(file, parse_float=Decimal)["traceEvents"]
events = [each for each in events if each.get("ph") == "X" and each.get("cat") in KINDS]
last_us = max((each["ts"] + each["dur"] for each in events), default=0)
cuda.init()
now_ns, correlations = time.monotonic_ns(), {}
for event in events:
    details = event["args"]
    if details["correlation"] not in correlations:
        correlations[details["correlation"]] = cuda.call("cudaLaunchKernel")
    direction = re.search("[HD]to[HD]", event["name"])
    cuda.work(
        correlations[details["correlation"]],
        KINDS[event["cat"]],
        name=event["name"].encode(),
        start_ns=max(now_ns + round((event["ts"] - last_us) * 1000), 1),
        ns=round(event["dur"] * 1000),
        device=details.get("device", event["pid"]),
        stream=details.get("stream", event["tid"]),
        bytes=details.get("bytes", 0),
        variant=cuda.DIRECTIONS.index(direction[0]) if direction else 0,
    )
