"""A rank that waits for its GPU, after a collective that another rank has not made. Simulated."""

import os

from tests.support.gpu.building import PRELUDE, environment
from tests.support.hangs import is_stuck, recording, wait_for_snapshot
from tests.support.helpers import python

PROGRAM = """
from tests.support.gpu.graphs import FLOAT, Nccl
for rank in range(2):
    os.environ["RANK"] = str(rank)
    if os.fork() == 0:
        nccl = Nccl(2)
        import numpy  # opprof looks for NCCL once a framework is imported
        numpy.add(1, 1)
        cuda.init()
        for _ in range(3 + rank):
            nccl.call("ncclAllReduce", 0, 0, 10, FLOAT, 0)
        cuda.synchronize(600) if rank else time.sleep(600)
time.sleep(600)
"""


def test_the_rank_that_has_launched_fewer_is_named(fakes, snapshot):
    env = os.environ | environment(fakes)
    with recording(snapshot, python(PRELUDE + PROGRAM), env=env):
        told = wait_for_snapshot(snapshot, is_stuck).verdict.text
    assert "Stuck: Rank 1 has waited" in told
    assert "for the GPU, after launching all_reduce 4" in told and "Rank 0 made 3" in told
