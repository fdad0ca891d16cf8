"""The kind and size of each collective come from the call into NCCL. All simulated."""

import pytest

# opprof looks for NCCL once the program has imported a framework, for which NumPy will do.
SETUP = """
import ctypes
from tests.support.gpu.graphs import BFLOAT16, FLOAT, Graph, Nccl
nccl = Nccl(4)
torch = ctypes.CDLL(f"{cuda.FOLDER}/libtorch_cuda.so")
import numpy
cuda.init()
"""


@pytest.fixture
def collectives(simulate):
    def collectives(code):
        profile = simulate(f"{SETUP}{code}\ntime.sleep(0.02)").profile
        return profile, {row.name: (row.ranks, row.calls, row.bytes) for row in profile.collectives}

    return collectives


def test_through_torchs_slots(collectives):
    profile, rows = collectives("""
for _ in range(3):
    with opprof.op("c10d::allreduce_"):
        assert torch.torch_all_reduce(ctypes.c_size_t(250_000), nccl.communicator, nccl.stream) == 0
    cuda.launch("gemm")
""")
    assert rows == {"all_reduce": (4, 3, 3_000_000)}
    assert profile.collectives[0].bus_bytes_per_second == pytest.approx(1.5 * 1e6 / 1e-3, rel=1e-3)
    assert profile.ops["c10d::allreduce_"].gpu_ns == profile.collectives[0].total_ns


def test_each_function_through_ctypes(collectives):
    _, rows = collectives("""
nccl.call("ncclAllGather", 0, 0, 10, FLOAT)
nccl.call("ncclReduceScatter", 0, 0, 10, BFLOAT16, 0)
nccl.call("ncclAlltoAll", 0, 0, 10, FLOAT)
nccl.call("ncclBroadcast", 0, 0, 10, FLOAT, 3)
nccl.call("ncclBcast", 0, 5, FLOAT, 3)
nccl.call("ncclReduce", 0, 0, 10, FLOAT, 0, 3)
nccl.call("ncclSend", 0, 7, FLOAT, 1)
nccl.call("ncclRecv", 0, 8, FLOAT, 1)
nccl.communicator = None
assert nccl.call("ncclSend", 0, 7, FLOAT, 1) == 4 and nccl.library.ncclGroupEnd() == 5
""")
    assert rows == {
        "all_gather": (4, 1, 160),
        "reduce_scatter": (4, 1, 80),
        "all_to_all": (4, 1, 160),
        "broadcast": (4, 2, 60),
        "reduce": (4, 1, 40),
        "send": (4, 1, 28),
        "recv": (4, 1, 32),
    }


def test_a_group_is_one_collective(collectives):
    _, rows = collectives("""
def exchange(peers):
    with nccl.group():
        for peer in range(peers):
            with nccl.group():
                nccl.call("ncclSend", 0, 10, FLOAT, peer)
                nccl.call("ncclRecv", 0, 10, FLOAT, peer)
exchange(4)
exchange(1)
with nccl.group():
    nccl.call("ncclAllReduce", 0, 0, 10, FLOAT, 0)
    nccl.call("ncclAllGather", 0, 0, 10, FLOAT)
nccl.call("ncclAllReduce", 0, 0, 10, 99, 0)
nccl.launch = lambda: [cuda.launch("ncclDevKernel_Generic") for _ in range(2)]
with nccl.group():
    for count in (10, 20): nccl.call("ncclAllReduce", 0, 0, count, FLOAT, 0)
""")
    assert rows == {
        "all_to_all": (4, 1, 160),
        "send_recv": (4, 1, 40),
        "(unknown)": (None, 2, None),
        "all_reduce": (4, 2, 120),
    }


def test_a_captured_collective_counts_at_each_replay(collectives):
    _, rows = collectives("""
graph = Graph()
nccl.launch = lambda: [graph.add("", kind=cuda.MEMSET), graph.add("ncclDevKernel_Generic")]
nccl.call("ncclAllReduce", 0, 0, 10, FLOAT, 0)
graph.add("gemm")
graph.instantiate()
for _ in range(5): graph.replay()
""")
    assert rows == {"all_reduce": (4, 5, 200)}
