"""A pyramid text matcher in Paddle, in each of Paddle's modes. It knows nothing of opprof:

pip install paddlepaddle
opprof top -- python examples/paddle_pyramid.py --mode predictor
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import paddle
from numpy.typing import NDArray

VOCABULARY = 4096
WINDOWS = (2, 3, 4)
HASHES = 4
WIDTH = 64
LENGTHS = {"query": 8, "title": 20}

Step = Callable[[], NDArray[Any]]


def hash_rows(grams: paddle.Tensor) -> paddle.Tensor:
    # The op has no public wrapper any more, and each mode has its own way in.
    if paddle.in_dynamic_mode():
        return paddle._legacy_C_ops.hash(grams, "num_hash", HASHES, "mod_by", VOCABULARY)
    return paddle._C_ops.hash(grams, HASHES, VOCABULARY, True)


class Matcher(paddle.nn.Layer):  # type: ignore[misc]
    """Scores a title against a query, from their words and hashed n-grams."""

    def __init__(self) -> None:
        super().__init__()
        self.words = paddle.nn.Embedding(VOCABULARY, WIDTH)
        self.grams = paddle.nn.Embedding(VOCABULARY, WIDTH // HASHES)
        self.fc = paddle.nn.Linear(WIDTH, 2 * WIDTH)

    def encode(self, words: paddle.Tensor, length: int) -> paddle.Tensor:
        levels = [self.words(words).sum(axis=0)]
        for window in WINDOWS:
            count = length - window + 1
            grams = paddle.concat([words[at : at + count] for at in range(window)], axis=1)
            levels.append(self.grams(hash_rows(grams)).sum(axis=0).reshape([1, WIDTH]))
        return self.fc(paddle.nn.functional.softsign(paddle.add_n(levels)))

    def forward(self, query: paddle.Tensor, title: paddle.Tensor) -> paddle.Tensor:
        return paddle.nn.functional.cosine_similarity(
            self.encode(query, LENGTHS["query"]), self.encode(title, LENGTHS["title"])
        )


def texts() -> dict[str, NDArray[np.int64]]:
    random = np.random.default_rng(0)
    return {name: random.integers(VOCABULARY, size=(n, 1)) for name, n in LENGTHS.items()}


def compiled() -> paddle.nn.Layer:
    specs = [paddle.static.InputSpec([n, 1], "int64", name) for name, n in LENGTHS.items()]
    return paddle.jit.to_static(Matcher(), input_spec=specs, full_graph=True)


def dynamic(build: Callable[[], paddle.nn.Layer] = Matcher) -> Step:
    model, inputs = build(), [paddle.to_tensor(text) for text in texts().values()]
    model.eval()

    def step() -> NDArray[Any]:
        with paddle.no_grad():
            return np.array(model(*inputs))

    return step


def train() -> Step:
    model, inputs = Matcher(), [paddle.to_tensor(text) for text in texts().values()]
    optimizer = paddle.optimizer.SGD(1e-4, parameters=model.parameters())

    def step() -> NDArray[Any]:
        score = model(*inputs)
        (1 - score).mean().backward()
        optimizer.step()
        optimizer.clear_grad()
        return np.array(score)

    return step


def static() -> Step:
    paddle.enable_static()
    inputs = [paddle.static.data(name, [n, 1], "int64") for name, n in LENGTHS.items()]
    score, feed = Matcher()(*inputs), texts()
    executor = paddle.static.Executor()
    executor.run(paddle.static.default_startup_program())
    return lambda: executor.run(feed=feed, fetch_list=[score])[0]


def predictor(*, onednn: bool = True) -> Step:
    with tempfile.TemporaryDirectory() as folder:
        paddle.jit.save(compiled(), f"{folder}/matcher")
        config = paddle.inference.Config(f"{folder}/matcher.json", f"{folder}/matcher.pdiparams")
        config.disable_glog_info()
        if not onednn:
            config.disable_mkldnn()
        engine = paddle.inference.create_predictor(config)
    for name, text in texts().items():
        engine.get_input_handle(name).copy_from_cpu(text)
    score = engine.get_output_handle(engine.get_output_names()[0])

    def step() -> NDArray[Any]:
        engine.run()
        return np.asarray(score.copy_to_cpu())

    return step


MODES: dict[str, Callable[[], Step]] = {
    "dynamic": dynamic,
    "train": train,
    "static": static,
    "to_static": partial(dynamic, compiled),
    "predictor": predictor,
    "predictor_without_onednn": partial(predictor, onednn=False),
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Score one title against one query, many times.")
    parser.add_argument("--mode", choices=MODES, default="dynamic")
    parser.add_argument("--repeat", type=int, default=20_000)
    arguments = parser.parse_args()

    paddle.seed(0)
    step = MODES[arguments.mode]()
    for _ in range(arguments.repeat - 1):
        step()
    print(f"score {step().item()!r}")


if __name__ == "__main__":
    main()
