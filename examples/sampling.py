"""Top-k sampling from a small GPT-2 with random weights. docs/slow-model.md finds what is slow:

pip install torch transformers
opprof top -- python examples/sampling.py
"""

import argparse

import torch
from transformers import GPT2Config, GPT2LMHeadModel

CHOICES, CONTEXT = 40, 16


def next_token(logits: torch.Tensor, *, is_fixed: bool) -> torch.Tensor:
    if is_fixed:
        best, tokens = logits.topk(CHOICES)
    else:
        best, tokens = logits.sort(descending=True)
    return tokens[torch.multinomial(best[:CHOICES].softmax(-1), 1)]


def main() -> None:
    parser = argparse.ArgumentParser(description="Sample some tokens.")
    parser.add_argument("--tokens", type=int, default=1000)
    parser.add_argument("--fixed", action="store_true", help="choose with topk, not a full sort")
    arguments = parser.parse_args()

    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    model = GPT2LMHeadModel(GPT2Config(n_layer=2, n_embd=64, n_head=2)).eval()
    text = torch.zeros(CONTEXT, dtype=torch.long)
    for _ in range(arguments.tokens):
        logits = model(text[None], logits_to_keep=1).logits
        text = torch.cat([text[1:], next_token(logits[0, -1], is_fixed=arguments.fixed)])
    print("The last tokens:", *text[-5:].tolist())


if __name__ == "__main__":
    main()
