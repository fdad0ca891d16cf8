"""Sentence embeddings with MiniLM, and one common mistake. It knows nothing of opprof:

pip install torch transformers
opprof top -- python examples/embed.py
"""

import argparse
import gc

import torch
from transformers import AutoModel, AutoTokenizer

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = [
    "The best way to make a program faster is to measure it first.",
    "Once upon a time, there was a small town by the sea.",
    "The meeting was held on Tuesday, and went on until dark.",
    "In machine learning, a tensor is an array of numbers.",
] * 4


def main() -> None:
    parser = argparse.ArgumentParser(description="Embed some batches of sentences.")
    parser.add_argument("--batches", type=int, default=100)
    parser.add_argument("--fixed", action="store_true", help="follow opprof's advice")
    arguments = parser.parse_args()

    torch.set_grad_enabled(False)
    tokenizer, model = AutoTokenizer.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL)
    embeddings = []
    for _ in range(arguments.batches):
        batch = tokenizer(SENTENCES, padding=True, return_tensors="pt")
        embeddings.append(model(**batch).last_hidden_state.mean(1))
        if not arguments.fixed:
            gc.collect()  # meant to free memory
    print("Embedded", len(torch.cat(embeddings)), "sentences.")


if __name__ == "__main__":
    main()
