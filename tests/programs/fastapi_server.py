"""A model server with marks round its awaits. Prints its port, and at the end its own tally."""

import asyncio
import collections
import json
import socket
import sys

import fastapi
import numpy as np
import uvicorn

import opprof

app, calls, database = fastapi.FastAPI(), [], opprof.op("database")


def run_op(ufunc, *, under):
    ufunc(1)
    calls.append(f"numpy.{ufunc.__name__}/{under}")


@app.middleware("http")
async def label(request, call_next):
    with opprof.range(request.url.path):
        response = await call_next(request)  # which runs the endpoint in a new task
    run_op(np.floor, under=None)
    return response


@app.get("/embed")
async def embed():
    with database:
        await asyncio.sleep(0.002)
    calls.append("database//embed")
    run_op(np.exp, under="/embed")


@app.get("/rank")
async def rank():
    @opprof.range("shard")
    async def shard():
        await asyncio.sleep(0.001)
        run_op(np.sqrt, under="shard")

    await asyncio.gather(shard(), shard())
    run_op(np.exp, under="/rank")


@app.get("/blocking")
def blocking():  # in a pool of threads
    run_op(np.exp, under="/blocking")


@app.get("/quit")
async def stop():
    server.should_exit = True


listener = socket.create_server(("127.0.0.1", 0))
server = uvicorn.Server(uvicorn.Config(app, loop=sys.argv[1], log_level="warning"))
print(listener.getsockname()[1], flush=True)
server.run([listener])
print(json.dumps(collections.Counter(calls)))
