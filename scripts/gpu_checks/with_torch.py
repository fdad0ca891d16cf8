"""The checks' work in torch."""

import torch

from gpu_checks.backend import COPY_BYTES, Backend, Step


class Work(Backend):
    matmul_op, add_op = "aten::matmul", "aten::add_"

    def __init__(self) -> None:
        self._square = torch.rand(2048, 2048, device="cuda")
        self._halves = torch.rand(8192, 8192, device="cuda", dtype=torch.float16)
        self._spare = torch.empty_like(self._halves)
        self._few = torch.ones(8, device="cuda")
        self._host = torch.ones(COPY_BYTES, dtype=torch.uint8)

    def mixed(self) -> None:
        torch.matmul(self._square, self._square).add_(1).sum()

    def tiny(self) -> None:
        self._few.add_(1)

    def large_matmul(self) -> None:
        torch.matmul(self._halves, self._halves, out=self._spare)

    def large_copy(self) -> None:
        self._spare.copy_(self._halves)

    def round_trip(self) -> None:
        self._host.cuda().cpu()

    def capture(self, step: Step) -> Step:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            step()
        replay: Step = graph.replay
        return replay

    def synchronize(self) -> None:
        torch.cuda.synchronize()
