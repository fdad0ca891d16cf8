"""Whether sampled layers agree with exact ones and with torch.profiler, on GPT-2 training."""

import runpy
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import accumulate

import opprof
from opprof.analysis.layers.blocks import parts_of
from tests.support.helpers import PROGRAMS
from tools.bench.figure import Figure

_ROUNDS = 4
# Nearly all calls of the first are too short to be recorded exactly.
_SIZES = {"tiny": ({"width": 32, "tokens": 16}, 100), "small": ({"width": 128, "tokens": 64}, 25)}

Times = Counter[tuple[str, str]]  # by path and direction


def measure() -> Iterator[Figure]:
    import torch

    torch.set_num_threads(1)
    training = runpy.run_path(str(PROGRAMS / "training.py"))
    for name, (sizes, steps) in _SIZES.items():
        model, backward = training["gpt2"]("sdpa", layers=4, **sizes)

        def step() -> None:
            model.zero_grad()  # noqa: B023
            backward()  # noqa: B023

        step()
        sampled, exact, theirs = Times(), Times(), Times()
        for _ in range(_ROUNDS):
            for times, is_exact in ((sampled, False), (exact, True)):
                with opprof.profile(sites=is_exact) as run:
                    for _ in range(steps):
                        step()
                for layer in run.result().layers.values():
                    for path, (forward_ns, backward_ns) in layer.instances.items():
                        times.update(
                            {(path, "forward"): forward_ns, (path, "backward"): backward_ns or 0}
                        )
            for _, path, microseconds in training["profilers_nodes"](model, step, 5):
                theirs.update(
                    {(each, "backward"): microseconds for each in accumulate(parts_of(path or ""))}
                )
        backward_only = {key: ns for key, ns in sampled.items() if key[1] == "backward"}
        yield _largest_gap(f"{name}: against an exact run", sampled, exact)
        yield _largest_gap(f"{name}: against torch.profiler", backward_only, theirs)


def _largest_gap(
    name: str, ours: Mapping[tuple[str, str], float], theirs: Mapping[tuple[str, str], float]
) -> Figure:
    def shares(times: Mapping[tuple[str, str], float]) -> dict[tuple[str, str], float]:
        whole = sum(time for (path, _), time in times.items() if "." not in path)
        return {key: 100 * time / whole for key, time in times.items()}

    first, second = shares(ours), shares(theirs)
    gaps = {key: abs(first.get(key, 0) - second.get(key, 0)) for key in first | second}
    worst = max(gaps, key=gaps.__getitem__)
    remark = f"points, the largest of {len(gaps)} gaps: {' '.join(worst)}"
    return Figure(name, gaps[worst], "", remark, at_most=3)
