"""Decides which of a trace's ops have rows, so that a backward node has one, as in a recording."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from opprof.model.timeline import Label

# The engine wraps each node in a scope of this name and the node's.
ENGINE_SCOPE = "autograd::engine::evaluate_function: "
# Any other node is written in Python.
_BUILT_IN = re.compile(r"\w+Backward\d+(_copy)?|torch::autograd::.*")


class OpKinds:
    """Tables by label."""

    def __init__(self, labels: Sequence[Label]) -> None:
        self.names = [each.name for each in labels]
        numbers = {label: number for number, label in enumerate(labels)}
        plain = (each._replace(name=each.name.removeprefix(ENGINE_SCOPE)) for each in labels)
        self.node_of = np.array([numbers.get(each, at) for at, each in enumerate(plain)], np.uint32)
        self.is_engine_scope = self.node_of != np.arange(len(labels))
        self.is_aten = np.array([each.name.startswith("aten::") for each in labels], np.bool_)
        # Before torch 1.10 there were no such scopes, and most nodes' names had no number.
        pattern = (
            _BUILT_IN
            if self.is_engine_scope.any()
            else re.compile(r"\w+Backward\d*|torch::autograd::.*")
        )
        names = (labels[at].name for at in self.node_of.tolist())
        self.is_built_in_node = np.array(
            [bool(pattern.fullmatch(each)) for each in names], np.bool_
        )
        self.is_node = self.is_built_in_node | self.is_engine_scope
        self.is_node[self.node_of[self.is_engine_scope]] = True

    def choose_rows(
        self, ops: NDArray[np.void], records_graph: NDArray[np.bool_]
    ) -> NDArray[np.bool_]:
        """Returns which of torch's ops have rows by default, and names each scope after its node.

        The ops must be in nesting order.
        """
        labels = ops["label"]
        is_aten = self.is_aten[labels]
        is_hidden = lie_within(ops, is_aten)
        # An op that records a graph within a node is a checkpoint's forward, computed again.
        is_hidden |= is_aten & ~records_graph & lie_within(ops, self.is_built_in_node[labels])
        scopes = np.flatnonzero(self.is_engine_scope[labels])
        if len(scopes):
            # A scope stands for its node, which is the first node after its start.
            nodes = np.flatnonzero(self.is_node[labels])
            inner = nodes[nodes.searchsorted(scopes, "right").clip(max=len(nodes) - 1)]
            is_own = labels[inner] == self.node_of[labels[scopes]]
            is_own &= ops["start_ns"][inner] <= _ends_ns(ops[scopes])
            is_hidden[inner[is_own]] = True
        ops["label"] = self.node_of[labels]
        return ~is_hidden


def _ends_ns(events: NDArray[np.void]) -> NDArray[np.int64]:
    ends_ns: NDArray[np.int64] = events["start_ns"] + events["duration_ns"]
    return ends_ns


def lie_within(ops: NDArray[np.void], is_outer: NDArray[np.bool_]) -> NDArray[np.bool_]:
    ends_ns = _ends_ns(ops)
    covered_until_ns = np.where(is_outer, ends_ns, np.iinfo(np.int64).min)
    np.maximum.accumulate(covered_until_ns, out=covered_until_ns)
    within = np.zeros(len(ops), np.bool_)
    within[1:] = ends_ns[1:] <= covered_until_ns[:-1]
    return within
