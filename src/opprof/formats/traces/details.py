"""Collects what a trace says about its ops besides their times: FLOPs, autograd, layers, lines."""

from __future__ import annotations

import re
import struct
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from opprof.analysis.spans.nesting import NONE
from opprof.formats.traces import fields
from opprof.formats.traces.flops import FORMULAS, flops_of
from opprof.model.breakdowns import OVERFLOW, BreakdownKind

DETAIL = np.dtype(
    [
        ("span", np.uint32),  # the op's place among its thread's SPANs
        ("line", np.int32),
        ("sequence", np.int64),  # a node's own number, or that of a forward op's next node
        ("forward_thread", np.int32),  # 0 unless it is a backward node
        ("flops", np.int64),
    ]
)
LAYER_CALL = np.dtype([("start_ns", np.int64), ("duration_ns", np.int64), ("layer", np.int32)])
# For an op whose own event names its layer and its shape.
NODE = np.dtype([("span", np.uint32), ("module", np.int32), ("shape", np.int32)])
_pack_node = struct.Struct("=Iii").pack
_pack_detail = struct.Struct("=Iiqiq").pack
_pack_layer_call = struct.Struct("=qqi").pack

MAX_VALUES = 20_000
_LAYER = "nn.Module: "
_FRAME = re.compile(r"(.*)\((\d{1,9})\): .*")
_INSTALLED = re.compile(r"-packages/|/lib(64)?/python3\.\d+/|^<")

# A thread is known by the id() of its packed spans, which saves looking it up a second time.
ThreadKey = int


class Details:
    def __init__(self) -> None:
        self.of_ops: dict[ThreadKey, bytearray] = defaultdict(bytearray)
        self.layer_calls: dict[ThreadKey, bytearray] = defaultdict(bytearray)
        self.nodes: dict[ThreadKey, bytearray] = defaultdict(bytearray)
        self.layers: dict[str, int] = {}  # by names such as "Linear_3", or those of nodes
        self.has_classes_only = False  # whether the layers of one class have the same name
        self.shapes: dict[str, int] = {}
        self.lines: dict[str, int] = {}
        # The profiler that has such events gives the first line of each function, not the one that
        # was running. Only the call stacks of the one before it have an op's line.
        self.has_python_events = False

    def add_op(self, thread: ThreadKey, span: int, name: str, args: Mapping[str, Any]) -> None:
        flops = flops_of(name, args) if name in FORMULAS else 0
        line = self._line(args["Call stack"]) if "Call stack" in args else NONE
        if flops or line != NONE or "Sequence number" in args:
            sequence = fields.integer(args.get("Sequence number"), 2**63, NONE)
            forward_thread = fields.integer(args.get("Fwd thread id"), 2**31, 0)
            self.of_ops[thread] += _pack_detail(span, line, sequence, forward_thread, flops)

    def add_node(self, thread: ThreadKey, span: int, name: str, shape: str | None) -> None:
        layer = _value(name, self.layers, "module")
        self.nodes[thread] += _pack_node(
            span, layer, NONE if shape is None else _value(shape, self.shapes, "shape")
        )

    def layer_called_by(self, python_event: Mapping[str, Any]) -> str | None:
        self.has_python_events = True
        name = str(python_event.get("name"))
        return name.removeprefix(_LAYER) if name.startswith(_LAYER) else None

    def add_layer_call(self, thread: ThreadKey, name: str, start_ns: int, duration_ns: int) -> None:
        if (layer := _number_of(fields.text(name), self.layers)) != NONE:
            self.layer_calls[thread] += _pack_layer_call(start_ns, duration_ns, layer)

    def _line(self, call_stack: object) -> int:
        """Returns the number of the innermost line of the user's own code."""
        for frame in str(call_stack).split(";"):
            if not _INSTALLED.search(frame) and (found := _FRAME.fullmatch(fields.text(frame))):
                return _number_of(f"{found[1]}:{found[2]}", self.lines)
        return NONE


def _value(written: str, numbers: dict[str, int], kind: BreakdownKind) -> int:
    if (number := numbers.get(written)) is None:
        number = _number_of(fields.text(written), numbers)
    return numbers.setdefault(OVERFLOW[kind], len(numbers)) if number == NONE else number


def _number_of(value: str, numbers: dict[str, int]) -> int:
    if len(numbers) < MAX_VALUES:
        return numbers.setdefault(value, len(numbers))
    return numbers.get(value, NONE)
