"""Programs with a known limit: `verdict_cases.py CASE`. Each prints its own figures as JSON."""

import contextlib
import json
import os
import subprocess
import sys
import threading
import time

LOOPBACK = "127.0.0.1"


class Stopwatch:
    """Times a loop, and the part of it that is spent in `with stopwatch`."""

    def __init__(self):
        self.start_ns = time.monotonic_ns()
        self.inside_ns = 0

    def __enter__(self):
        self.inside_ns -= time.monotonic_ns()

    def __exit__(self, *exception):
        self.inside_ns += time.monotonic_ns()

    def read(self):
        loop_ns = time.monotonic_ns() - self.start_ns
        return {"start_ns": self.start_ns, "loop_ns": loop_ns, "share": self.inside_ns / loop_ns}


def spin(seconds):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        pass


def import_torch():
    import torch

    torch.set_num_threads(1)
    return torch


def training():
    """Building the optimizer takes longer than the loop, and so does saving."""
    torch = import_torch()
    nn = torch.nn
    model = nn.Sequential(nn.Linear(768, 1536), nn.Tanh(), nn.Linear(1536, 8))
    optimizer = torch.optim.AdamW(model.parameters())
    stopwatch = Stopwatch()
    for _ in range(30):
        optimizer.zero_grad()
        model(torch.ones(96, 768)).mean().backward()
        optimizer.step()
    figures = stopwatch.read()
    time.sleep(1)
    torch.linalg.vector_norm(model[0].weight)
    return figures


def _wait_for_batches(torch, make_item, workers):
    class Items(torch.utils.data.Dataset):
        def __len__(self):
            return 80

        def __getitem__(self, index):
            return make_item()

    model = torch.nn.Linear(32, 2)
    batches = iter(torch.utils.data.DataLoader(Items(), batch_size=4, num_workers=workers))
    model(next(batches)).sum().backward()
    stopwatch = Stopwatch()
    for _ in range(19):
        with stopwatch:
            batch = next(batches)
        model(batch).sum().backward()
    return stopwatch.read()


def slow_transform(workers):
    torch = import_torch()
    image = torch.ones(1, 320, 320)
    pool = torch.nn.AvgPool2d(11, 1)
    return _wait_for_batches(torch, lambda: pool(image)[0, 0, :32].clone(), int(workers))


def slow_disk():
    torch = import_torch()
    return _wait_for_batches(torch, lambda: time.sleep(0.02) or torch.zeros(32), workers=2)


def ranks(store):
    command = [sys.executable, __file__, "rank", store]
    environments = (os.environ | {"RANK": each, "GLOO_SOCKET_IFNAME": "lo"} for each in "01")
    for child in [subprocess.Popen(command, env=each, stdout=2) for each in environments]:
        assert child.wait() == 0


def rank(store):
    """Rank 1 is late for every step."""
    torch = import_torch()
    number = int(os.environ["RANK"])
    torch.distributed.init_process_group("gloo", f"file://{store}", rank=number, world_size=2)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(24, 24))
    for _ in range(30):
        time.sleep(0.08 * number)
        model(torch.ones(2, 24)).sum().backward()
    torch.distributed.destroy_process_group()


def python_beside_a_hog():
    torch = import_torch()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    hog = subprocess.Popen(["sh", "-c", "while :; do :; done"])
    try:
        model, rows = torch.nn.Linear(16, 16), torch.ones(4, 16)
        for _ in range(40):
            sum(range(400_000))
            model(rows)
    finally:
        hog.kill()
        hog.wait()


def onnx_loop():
    import numpy as np
    import onnxruntime
    from onnx import helper
    from onnx_models import BOOL, FLOAT, INT64, node, serialized, value

    body = helper.make_graph(
        [node("Identity", "go", "again"), node("Abs", "carried", "turned")],
        "body",
        [value("turn", INT64, []), value("go", BOOL, []), value("carried", FLOAT, [2])],
        [value("again", BOOL, []), value("turned", FLOAT, [2])],
    )
    model = serialized(
        [node("Loop", "turns always x", "y", body=body)],
        [value("x", FLOAT, [2])],
        [value("y", FLOAT, [2])],
        turns=np.array(500),
        always=np.array(True),
    )
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    feed = {"x": np.ones(2, np.float32)}
    for _ in range(400):
        session.run(None, feed)


def paddle_loop():
    import paddle

    @paddle.jit.to_static(full_graph=True)
    def count_down(x, left):
        while left > 0:
            x, left = paddle.sin(x), left - 1
        return x

    x, turns = paddle.ones([16]), paddle.full([1], 60, "int64")
    with paddle.no_grad():
        for _ in range(100):
            count_down(x, turns)


def generation():
    torch = import_torch()
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config(n_layer=2, n_embd=512, n_head=4, vocab_size=20_000)
    model = GPT2LMHeadModel(config).eval()
    stopwatch = Stopwatch()
    with torch.inference_mode():
        model.generate(torch.ones(1, 8, dtype=torch.long), min_new_tokens=60, max_new_tokens=60)
    return stopwatch.read()


def pool():
    """The main thread runs no op. It waits for a pool whose threads are mostly out of work."""
    from concurrent.futures import ThreadPoolExecutor

    import numpy as np

    matrix = np.ones((900, 900))
    with ThreadPoolExecutor(3) as executor:
        list(executor.map(time.sleep, [0.01] * 3))
        for _ in range(24):
            executor.submit(lambda: matrix @ matrix).result()


def server(kind):
    """A client in another process sends a request every 80 ms."""
    import socketserver

    import numpy as np

    matrix, stopwatch = np.ones((300, 300)), Stopwatch()

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            self.rfile.readline()
            with stopwatch:
                matrix @ matrix

    client = f"""
import socket, sys, time
for _ in range(25):
    with socket.create_connection(({LOOPBACK!r}, int(sys.argv[1]))) as connection:
        connection.sendall(b"go\\n")
        connection.recv(1)
    time.sleep(0.08)
"""
    with getattr(socketserver, kind)((LOOPBACK, 0), Handler) as listener:
        command = [sys.executable, "-c", client, str(listener.server_address[1])]
        with subprocess.Popen(command):
            for _ in range(25):
                listener.handle_request()
    return stopwatch.read()


def unasked_server():
    """Loads, and then waits in an event loop for a request that never comes."""
    import asyncio

    import numpy as np

    np.ones((200, 200)) @ np.ones((200, 200))

    async def serve():
        async with await asyncio.start_server(print, LOOPBACK, 0):
            await asyncio.sleep(1.5)

    asyncio.run(serve())


def client():
    """It waits for answers. It has a port too, as for metrics, but does not wait on that."""
    import socket

    import numpy as np

    ours, theirs = socket.socketpair()
    port = socket.create_server((LOOPBACK, 0))
    threading.Thread(target=port.accept, daemon=True).start()

    def answer():
        for _ in range(20):
            time.sleep(0.06)
            theirs.send(b".")

    threading.Thread(target=answer).start()
    for _ in range(20):
        ours.recv(1)
        np.exp(np.ones(8))


def unseen(name):
    """Spends its time outside every op, after importing a framework."""
    import numpy as np

    __import__(name)
    for _ in range(30):
        spin(0.01)
        np.exp(np.ones(8))


def phases():
    """Has no steps: it loads, loops, and then writes its results."""
    import numpy as np

    for _ in range(5):
        np.zeros(10).astype(np.float32)
        spin(0.15)
    matrix, stopwatch = np.ones((400, 400)), Stopwatch()
    for _ in range(100):
        matrix @ matrix
    figures = stopwatch.read()
    time.sleep(0.6)
    np.argmax(matrix)
    return figures


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        figures = globals()[sys.argv[1]](*sys.argv[2:])
    print(json.dumps(figures))
