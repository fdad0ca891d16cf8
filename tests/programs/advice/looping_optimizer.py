"""Optimizers that update one parameter at a time, in torch and in Paddle."""

from stopwatch import laps, main


def train_in_torch(**options):
    import torch

    blocks = [
        torch.nn.Sequential(torch.nn.Linear(48, 48), torch.nn.LayerNorm(48)) for _ in range(12)
    ]
    model = torch.nn.Sequential(*blocks)
    optimizer = torch.optim.AdamW(model.parameters(), **options)
    batch = torch.rand(16, 48)
    for _ in laps():
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()  # blamed slow_1


def train_in_paddle(**options):
    import paddle

    model = paddle.nn.Sequential(*(paddle.nn.Linear(32, 32) for _ in range(24)))
    adam = paddle.optimizer.Adam(parameters=model.parameters(), **options)
    inputs, targets = paddle.rand([8, 32]), paddle.rand([8, 32])
    for _ in laps():
        paddle.nn.functional.mse_loss(model(inputs), targets).backward()
        adam.step()  # blamed slow_2
        adam.clear_grad()


def slow_1():
    train_in_torch()


def cure_1():
    train_in_torch(fused=True)


def slow_2():
    train_in_paddle()


def cure_2():
    train_in_paddle(use_multi_tensor=True)


main(globals())
