"""The checks' work in torch."""

import torch

from tools.gpu.backend import COPY_BYTES, CYCLES_A_SECOND, REPEATS, Backend, Step


class Work(Backend):
    matmul_op, add_op = "aten::matmul", "aten::add_"

    def __init__(self) -> None:
        self._square = torch.rand(2048, 2048, device="cuda")
        self._halves = torch.rand(8192, 8192, device="cuda", dtype=torch.float16)
        self._spare = torch.empty_like(self._halves)
        self._few = torch.ones(8, device="cuda")
        self._host = torch.ones(COPY_BYTES, dtype=torch.uint8)
        self._second_stream = torch.cuda.Stream()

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

    def on_two_streams(self) -> None:
        self.tiny()
        with torch.cuda.stream(self._second_stream):
            self.tiny()

    def spin(self, seconds: float) -> None:
        torch.cuda._sleep(int(seconds * CYCLES_A_SECOND))

    def capture(self, step: Step) -> Step:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            step()
        replay: Step = graph.replay
        return replay

    def synchronize(self) -> None:
        torch.cuda.synchronize()

    def backward(self) -> None:
        """Runs a backward pass, which on a GPU happens on autograd's own thread."""
        weights = self._square.clone().requires_grad_()
        torch.matmul(weights, self._square).sum().backward()
        self.synchronize()

    def collective(self) -> bool:
        """Runs an all-to-all, which uses NCCL even with one rank. Returns whether it was right."""
        dist = torch.distributed
        dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
        given = torch.rand(COPY_BYTES // 4, device="cuda")
        dist.all_to_all_single(returned := torch.empty_like(given), given)
        is_right = bool(torch.equal(given, returned))
        dist.destroy_process_group()
        return is_right

    def compile(self) -> None:
        self._compiled = torch.compile(lambda values: (values + 1).sin())
        self._compiled(self._square)

    def compiled(self) -> None:
        """Calls the compiled function, which launches one Triton kernel each time."""
        for _ in range(REPEATS):
            self._compiled(self._square)
        self.synchronize()
