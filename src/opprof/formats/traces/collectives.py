"""Reads the collectives that torch describes in the arguments of a trace's kernels."""

from __future__ import annotations

import re
from typing import Any

from opprof.analysis.gpu.collectives import canonical_name
from opprof.formats.traces import fields
from opprof.model.gpu import UNKNOWN, Collective

_MAX_NAME_LENGTH = 64
_MAX_ELEMENTS, _MAX_RANKS = 2**40, 2**24
_ELEMENT_BYTES = {
    **dict.fromkeys(("Byte", "Char", "Bool"), 1),
    **dict.fromkeys(("Short", "Half", "BFloat16", "UInt16"), 2),
    **dict.fromkeys(("Int", "Float", "ComplexHalf", "UInt32"), 4),
    **dict.fromkeys(("Long", "Double", "ComplexFloat", "UInt64"), 8),
    "ComplexDouble": 16,
}
_ONE_BYTE_FLOAT = re.compile(r"Float8_|Float4_\w+_x2")


def described_collective(args: dict[str, Any]) -> tuple[Collective, int]:
    """Returns the collective and its bytes. If its size is unknown, it has only a name."""
    name = canonical_name(fields.text(str(args["Collective name"]), _MAX_NAME_LENGTH))
    dtype = str(args.get("dtype"))
    element_bytes = 1 if _ONE_BYTE_FLOAT.match(dtype) else _ELEMENT_BYTES.get(dtype)
    # The size of a gather or scatter is that of all ranks' shares together: the larger side.
    elements = max(
        fields.integer(args.get(f"{side} msg nelems"), _MAX_ELEMENTS, UNKNOWN)
        for side in ("In", "Out")
    )
    ranks = fields.integer(args.get("Group size"), _MAX_RANKS, 0)
    if not (element_bytes and ranks and elements != UNKNOWN):
        return Collective(name, None), UNKNOWN
    return Collective(name, ranks), elements * element_bytes
