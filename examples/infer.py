"""Greedy decoding with distilgpt2. It knows nothing of opprof:

pip install torch transformers
opprof top -- python examples/infer.py
"""

import argparse

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

PROMPTS = (
    "The best way to make a program faster is",
    "Once upon a time, in a small town by the sea,",
    "The meeting was held on Tuesday, and",
    "In machine learning, a tensor is",
)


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
        prompt = tokenizer(PROMPTS[round_number % len(PROMPTS)], return_tensors="pt").to(device)
        with torch.inference_mode():
            tokens = model.generate(
                **prompt,
                max_new_tokens=arguments.tokens,
                do_sample=False,
                no_repeat_ngram_size=3,
                pad_token_id=tokenizer.eos_token_id,
            )
        print(" ".join(tokenizer.decode(tokens[0]).split()), flush=True)


if __name__ == "__main__":
    main()
