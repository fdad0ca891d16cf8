"""The tree of layers as cells of text, for the screen and the report, and as records."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from opprof.analysis.layers.tree import Layer
from opprof.analysis.profile import Profile
from opprof.formats import text

TITLES = ("Copies", "Forward", "Backward", "Ratio", "GFLOP/s")
_MIN_LISTED_RATIO = 0.01


class Branch(NamedTuple):
    depth: int
    name: str  # the part of the path that its parent's line does not show
    layer: Layer


def outline(layers: Mapping[str, Layer]) -> Iterator[Branch]:
    """Yields the lines of the tree. A layer that only holds one other shares that one's line."""
    sublayers = Counter(layer.parent for layer in layers.values())
    shown_above: dict[str | None, tuple[int, str]] = {None: (0, "")}
    for path, layer in layers.items():
        depth, prefix = shown_above[layer.parent]
        if sublayers[path] == 1 and not layer.own_ns:
            shown_above[path] = depth, prefix
            continue
        shown_above[path] = depth + 1, path
        yield Branch(depth, text.printable(path.removeprefix(prefix).lstrip(".")), layer)


def figures(layer: Layer, *, has_gpu: bool) -> list[str]:
    """Returns a cell for each of TITLES. With a GPU, the time on the CPU gives no rate."""
    about = "≈" * layer.sampled
    has_rate = layer.flops and layer.total_ns and not has_gpu
    return [
        text.count(len(layer.instances)) if len(layer.instances) > 1 else "",
        about + text.duration(layer.forward_ns),
        text.MISSING if layer.backward_ns is None else about + text.duration(layer.backward_ns),
        about + text.percent(layer.ratio),
        about + text.amount((layer.flops or 0) / layer.total_ns) if has_rate else text.MISSING,
    ]


def layer_title(*, has_gpu: bool) -> str:
    return "Layer, with its time on the CPU" if has_gpu else "Layer"


def layer_cells(profile: Profile, limit: int | None) -> list[list[str]]:
    """Returns the report's table: the longest layers with 1% or more, in the tree's order."""
    branches = [each for each in outline(profile.layers) if each.layer.ratio >= _MIN_LISTED_RATIO]
    # The sort is stable, so a layer stays ahead of a sublayer that is just as long.
    longest = sorted(branches, key=lambda each: -each.layer.total_ns)[:limit]
    paths, has_gpu = {each.layer.path for each in longest}, profile.gpu is not None
    rows = [
        ["  " * depth + name, *figures(layer, has_gpu=has_gpu)]
        for depth, name, layer in branches
        if layer.path in paths
    ]
    return [[layer_title(has_gpu=has_gpu), *TITLES], *rows] if rows else []


def layer_records(layers: Mapping[str, Layer]) -> list[dict[str, object]]:
    fields = ("path", "parent", "forward_ns", "backward_ns", "own_ns", "ratio", "flops", "sampled")
    return [
        {field: getattr(layer, field) for field in fields}
        | {
            "instances": [
                {"path": path, **each._asdict()} for path, each in layer.instances.items()
            ]
        }
        for layer in layers.values()
    ]
