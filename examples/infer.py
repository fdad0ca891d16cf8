"""Greedy decoding with distilgpt2. It knows nothing of opprof:

pip install torch transformers
opprof top -- python examples/infer.py
"""

import argparse
from collections.abc import Iterator

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedModel

PROMPTS = (
    "The best way to make a program faster is",
    "Once upon a time, in a small town by the sea,",
    "The meeting was held on Tuesday, and",
    "In machine learning, a tensor is",
)


@torch.inference_mode()
def decode(model: PreTrainedModel, tokens: torch.Tensor, count: int) -> Iterator[int]:
    cache = None
    for _ in range(count):
        output = model(tokens, past_key_values=cache, use_cache=True)
        cache = output.past_key_values
        tokens = output.logits[:, -1].argmax(dim=-1, keepdim=True)
        yield int(tokens)


def main() -> None:
    parser = argparse.ArgumentParser(description="Continue a few prompts.")
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--tokens", type=int, default=48, help="for each prompt")
    parser.add_argument("--rounds", type=int, default=40, help="how many prompts to continue")
    arguments = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    model = AutoModelForCausalLM.from_pretrained(arguments.model).to(device).eval()
    for round_number in range(arguments.rounds):
        prompt = PROMPTS[round_number % len(PROMPTS)]
        tokens = tokenizer(prompt, return_tensors="pt").input_ids.to(device)
        continuation = tokenizer.decode(list(decode(model, tokens, arguments.tokens)))
        print(prompt, " ".join(continuation.split()), flush=True)


if __name__ == "__main__":
    main()
