"""Attaching to tasks and greenlets that are suspended within their marks, and leaving them so."""

from tests.support.helpers import wait_for

SERVE = """
import asyncio, gevent, numpy, opprof, threading, uvloop
request, waiting, served = opprof.range("request"), opprof.op("waiting"), []
async def task():
    while True:
        with request:
            with waiting: await asyncio.sleep(0.01)
            numpy.sin(0)
        served.append(numpy.cos(0))
async def tasks(): await asyncio.gather(*(task() for _ in range(8)))
def job():
    while True:
        with request:
            with waiting: gevent.sleep(0.01)
            numpy.sin(0)
        served.append(numpy.cos(0))
"""
RUNNERS = {
    "asyncio": "asyncio.run(tasks())",
    "uvloop": "uvloop.run(tasks())",
    "gevent": "gevent.joinall([gevent.spawn(job) for _ in range(8)])",
}


def test_three_kinds_of_loop_are_attached_to_twice(start, attach):
    program = start("accept")
    threads = (
        f"threading.Thread(target=lambda: {run}, daemon=True).start()" for run in RUNNERS.values()
    )
    program.do(SERVE, *threads, "0")
    for _ in range(2):
        viewer = attach(program.pid)
        enough = program.do("len(served)") + 1000
        wait_for(lambda enough=enough: program.do("len(served)") > enough)
        profile = viewer.detach()
        rows = {(row.name, row.group): row.calls for row in profile.rows("range")}
        # A task that was within its range at the attach has no label until its next one.
        assert rows.pop(("numpy.sin", None), 0) <= 8 * len(RUNNERS)
        assert set(rows) == {("waiting", "request"), ("numpy.sin", "request"), ("numpy.cos", None)}
        assert max(rows.values()) - min(rows.values()) <= 2 * 8 * len(RUNNERS)
        assert len(profile.rows("thread")) == 3 * len(RUNNERS) and not profile.warnings
