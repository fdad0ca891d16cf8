"""Graphs and NCCL for a test program, on the fakes."""

import contextlib
import ctypes
import itertools

from tests.support.gpu import cuda

FLOAT, BFLOAT16 = 7, 9
_ids = itertools.count(70_000)  # past 16 bits, as in a server that has made many graphs


def _node(graph, index):
    return ctypes.c_uint64(graph << 32 | index)


class Graph:
    def __init__(self):
        self._id, self._executable, self._nodes = next(_ids), None, []

    def add(self, name, ns=1000, kind=cuda.KERNEL):
        """What a launch does while its stream is being captured."""
        cuda.call("cudaLaunchKernel")
        cuda.cupti().fake_create_node(_node(self._id, len(self._nodes)), kind == cuda.KERNEL)
        self._nodes.append((name.encode(), ns, kind))

    def instantiate(self, *, node_by_node=False):
        """CUPTI's sample is told of each node's copy, and torch of the whole graph's."""
        self._executable, cupti = next(_ids), cuda.cupti()
        count = len(self._nodes)
        self._places = range(count)[::-1] if node_by_node else range(count)
        for index, place in enumerate(self._places):
            cupti.fake_create_node(_node(self._executable, place), True)
            if node_by_node:
                cupti.fake_clone_node(_node(self._executable, place), _node(self._id, index))
        cupti.fake_instantiate(*map(ctypes.c_uint64, (self._executable, self._id)))

    def replay(self):
        correlation, graph = cuda.call("cudaGraphLaunch"), self._executable
        for place, (name, ns, kind) in zip(self._places, self._nodes, strict=True):
            cuda.work(correlation, kind, ns, name=name, graph=graph, node=graph << 32 | place)


class Nccl:
    """Through ctypes, as vLLM calls it. `launch` is what NCCL does to start a kernel."""

    def __init__(self, ranks):
        self.library = ctypes.CDLL(f"{cuda.FOLDER}/libnccl.so.2")
        self.communicator = ctypes.pointer(ctypes.c_int(ranks))
        self.launch = lambda: cuda.launch("ncclDevKernel_Generic", ns=1_000_000)
        self.stream = ctypes.CFUNCTYPE(None)(lambda: self.launch())

    def call(self, name, *arguments):
        words = (ctypes.c_size_t(each) for each in arguments)
        return getattr(self.library, name)(*words, self.communicator, self.stream)

    @contextlib.contextmanager
    def group(self):
        self.library.ncclGroupStart()
        yield
        assert self.library.ncclGroupEnd() == 0
