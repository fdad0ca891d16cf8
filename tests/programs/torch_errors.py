"""Raises from shape inference, from a kernel and from dispatch, then dies of one more."""

import traceback

import torch

two, three = torch.ones(2), torch.ones(3)
for failing in (
    lambda: two + three,
    lambda: two.view(5),
    lambda: two.long() // 0,
    lambda: torch.linalg.cholesky(-torch.eye(2)),
    lambda: torch.empty(1 << 60),
):
    try:
        failing()
    except RuntimeError:
        print(traceback.format_exc())
two.neg()
torch.mm(torch.ones(2, 3), torch.ones(2, 3))
