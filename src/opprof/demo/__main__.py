"""`python -m opprof.demo`: the program that `opprof demo` profiles."""

from __future__ import annotations

import argparse
import contextlib
import itertools

import numpy as np

from opprof.demo.matcher import BATCH, Matcher, random_texts

_DISTINCT_BATCHES = 50


def main() -> None:
    parser = argparse.ArgumentParser(description="Score random queries against random titles.")
    parser.add_argument("--cache-shapes", action="store_true")
    parser.add_argument("--repeat", type=int, default=1000)
    arguments = parser.parse_args()

    random = np.random.default_rng(0)
    matcher = Matcher(random, cache_shapes=arguments.cache_shapes)
    batches = [
        (random_texts(random, 6), random_texts(random, 16)) for _ in range(_DISTINCT_BATCHES)
    ]
    pairs, score_sum = 0, 0.0
    with contextlib.suppress(KeyboardInterrupt):
        for queries, titles in itertools.islice(itertools.cycle(batches), arguments.repeat):
            score_sum += float(matcher(queries, titles).data.sum())
            pairs += BATCH
    print(
        f"Scored {pairs:,} pairs of query and title; the mean is {score_sum / max(pairs, 1):.6f}."
    )


if __name__ == "__main__":
    main()
