"""Finds the repeated blocks of a model, which roll up into one path such as "layers.*.mlp"."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

# A part keeps its separator. ONNX Runtime's nodes have names such as "/layer.0/attention/MatMul".
_PART = re.compile(r"[./]*[^./]+|[./]+")
_NUMBER = re.compile(r"[0-9]+$")
_MAX_PARTS = 32
# A short list of single layers, as in a Sequential, says more with each on a line of its own.
_MAX_LISTED_LAYERS = 8

_Tree = dict[str, "_Tree"]


def parts_of(path: str) -> list[str]:
    """Splits a path, so that joining the parts gives it back."""
    parts = _PART.findall(path)
    return parts if len(parts) <= _MAX_PARTS else [*parts[:_MAX_PARTS], "".join(parts[_MAX_PARTS:])]


def rolled_up(paths: Iterable[str]) -> dict[str, str]:
    """Maps each path, and each path above it, to that of the block that it repeats, or itself."""
    root: _Tree = {}
    for path in paths:
        tree = root
        for part in parts_of(path):
            tree = tree.setdefault(part, {})
    return dict(_rolled_below("", {"": root}))


def _rolled_below(rolled: str, instances: Mapping[str, _Tree]) -> Iterator[tuple[str, str]]:
    sublayers: dict[str, set[str]] = defaultdict(set)
    for tree in instances.values():
        for part, below in tree.items():
            sublayers[part].update(map(_starred, below))
    repeated = _repeated(sublayers)
    groups: dict[str, dict[str, _Tree]] = defaultdict(dict)
    for path, tree in instances.items():
        for part, below in tree.items():
            groups[rolled + (_starred(part) if part in repeated else part)][path + part] = below
    for name, members in groups.items():
        yield from ((path, name) for path in members)
        yield from _rolled_below(name, members)


def _starred(part: str) -> str:
    return _NUMBER.sub("*", part)


def _repeated(sublayers: Mapping[str, set[str]]) -> set[str]:
    """Returns the siblings whose names differ only in a number, and whose sublayers are alike."""
    numbered: dict[str, list[str]] = defaultdict(list)
    for part in sorted(filter(_NUMBER.search, sublayers)):
        numbered[_starred(part)].append(part)
    repeated: set[str] = set()
    for parts in numbered.values():
        kinds = Counter(frozenset(sublayers[part]) for part in parts if sublayers[part])
        usual = max(kinds, key=kinds.__getitem__, default=frozenset[str]())
        blocks = [part for part in parts if _are_alike(sublayers[part], usual)]
        if len(blocks) > 1:
            repeated.update(blocks)
        elif len(parts) > _MAX_LISTED_LAYERS:
            repeated.update(part for part in parts if not sublayers[part])
    return repeated


def _are_alike(names: set[str], usual: frozenset[str]) -> bool:
    return bool(names) and 2 * len(names & usual) >= len(names | usual)
