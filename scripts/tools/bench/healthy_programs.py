"""Real programs, written as their libraries' guides would have them. They know nothing of opprof.

Each function builds a program and returns one lap of it. The arguments are a program, and the rule
whose advice it is to follow, if any. For each line of input it runs laps for that many seconds, and
prints their mean time.
"""

import os
import runpy
import sys
import time
from collections.abc import Callable
from pathlib import Path

Lap = Callable[[], object]

_SENTENCES = [
    f"{opening} {ending}"
    for opening in ("The train was late again,", "Although the film is long,", "On Tuesday")
    for ending in ("nobody seemed to mind.", "the prices of wheat and barley rose sharply.")
]
_followed = set(sys.argv[2:])


def generation() -> Lap:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")
    prompt = tokenizer(_SENTENCES[0], return_tensors="pt")
    return lambda: model.generate(**prompt, max_new_tokens=24, min_new_tokens=24, pad_token_id=0)


def translation() -> Lap:
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained("google-t5/t5-small")
    model = AutoModelForSeq2SeqLM.from_pretrained("google-t5/t5-small")
    prompt = tokenizer(f"translate English to German: {_SENTENCES[1]}", return_tensors="pt")
    return lambda: model.generate(**prompt, max_new_tokens=24, num_beams=2)


def resnet_training() -> Lap:
    import torch
    from torch.utils.data import DataLoader, TensorDataset
    from transformers import ResNetConfig, ResNetForImageClassification

    config = ResNetConfig(
        layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], num_labels=10
    )
    model = ResNetForImageClassification(config).train()
    fused = "looping-optimizer" in _followed or None
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, fused=fused)
    images = TensorDataset(torch.rand(32, 3, 64, 64), torch.randint(10, (32,)))
    loader = DataLoader(images, batch_size=16, shuffle=True)

    def epoch() -> None:
        for pixels, labels in loader:
            optimizer.zero_grad()
            model(pixels, labels=labels).loss.backward()
            optimizer.step()

    return epoch


def fine_tuning() -> Lap:
    import torch
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    name = "sentence-transformers/all-MiniLM-L6-v2"
    batch = AutoTokenizer.from_pretrained(name)(_SENTENCES * 2, padding=True, return_tensors="pt")
    model = AutoModelForSequenceClassification.from_pretrained(name).train()
    fused = "looping-optimizer" in _followed or None
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-5, fused=fused)
    labels = torch.tensor([0, 1] * len(_SENTENCES))

    def step() -> None:
        model(**batch, labels=labels).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def embeddings() -> Lap:
    import torch
    from transformers import AutoModel, AutoTokenizer

    name = "sentence-transformers/all-MiniLM-L6-v2"
    tokenizer, model = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name)

    def embed() -> object:
        batch = tokenizer(_SENTENCES * 4, padding=True, return_tensors="pt")
        with torch.inference_mode():
            mask = batch["attention_mask"].unsqueeze(-1)
            means = (model(**batch).last_hidden_state * mask).sum(1) / mask.sum(1)
            return torch.nn.functional.normalize(means)

    return embed


def image_classification() -> Lap:
    import torch
    from transformers import AutoModelForImageClassification

    model = AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    images = torch.rand(2, 3, 224, 224)

    def classify() -> object:
        with torch.inference_mode():
            return model(images).logits.argmax(-1).tolist()

    return classify


def onnx_embeddings() -> Lap:
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    settings = onnxruntime.SessionOptions()
    if "threads-oversubscribed" in _followed:
        settings.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(model, settings)
    options = {"padding": True, "return_tensors": "np", "return_token_type_ids": True}
    return lambda: session.run(None, dict(tokenizer(_SENTENCES, **options)))


def paddle_inference() -> Lap:
    import paddle

    model, images = paddle.vision.models.mobilenet_v2(), paddle.rand([1, 3, 224, 224])
    model.eval()

    def classify() -> object:
        with paddle.no_grad():
            return model(images).argmax(-1).numpy()

    return classify


def paddle_predictor() -> Lap:
    example = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "paddle_pyramid.py"))
    lap: Lap = example["MODES"]["predictor"]()
    return lap


def numpy_clustering() -> Lap:
    import numpy as np

    points = np.random.default_rng(0).standard_normal((20_000, 64), dtype=np.float32)
    centres = points[:16].copy()

    def update() -> None:
        nearest = ((centres**2).sum(1) - 2 * points @ centres.T).argmin(1)
        for cluster in range(len(centres)):
            centres[cluster] = points[nearest == cluster].mean(0)

    return update


PROGRAMS: dict[str, Callable[[], Lap]] = {
    build.__name__: build
    for build in (
        generation,
        translation,
        resnet_training,
        fine_tuning,
        embeddings,
        image_classification,
        onnx_embeddings,
        paddle_inference,
        paddle_predictor,
        numpy_clustering,
    )
}
# The advice that needs an edit, and that a program can follow.
EDITS = {
    "resnet_training": ["looping-optimizer"],
    "fine_tuning": ["looping-optimizer"],
    "onnx_embeddings": ["threads-oversubscribed"],
}


def main() -> None:
    lap = PROGRAMS[sys.argv[1]]()
    lap()
    for seconds in map(float, sys.stdin):
        start, count = time.perf_counter(), 0
        while not count or time.perf_counter() - start < seconds:
            lap()
            count += 1
        print((time.perf_counter() - start) / count, flush=True)


if __name__ == "__main__":
    main()
