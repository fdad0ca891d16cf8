"""The collectives that torch describes in the arguments of a trace's kernels."""

from __future__ import annotations

import re
from typing import Any

from opprof.analysis.gpu.collectives import usual_name
from opprof.formats.kineto import fields
from opprof.model.gpu import UNKNOWN, Collective

_LONGEST_NAME = 64
_MOST_ELEMENTS, _MOST_RANKS = 2**40, 2**24
_ELEMENT_BYTES = {
    **dict.fromkeys(("Byte", "Char", "Bool"), 1),
    **dict.fromkeys(("Short", "Half", "BFloat16", "UInt16"), 2),
    **dict.fromkeys(("Int", "Float", "ComplexHalf", "UInt32"), 4),
    **dict.fromkeys(("Long", "Double", "ComplexFloat", "UInt64"), 8),
    "ComplexDouble": 16,
}
_ONE_BYTE_FLOAT = re.compile(r"Float8_|Float4_\w+_x2")


def described_collective(args: dict[str, Any]) -> tuple[Collective, int]:
    """With its size in bytes. Where that cannot be told, the collective has only its name."""
    name = usual_name(fields.text(str(args["Collective name"]), _LONGEST_NAME))
    dtype = str(args.get("dtype"))
    element_bytes = 1 if _ONE_BYTE_FLOAT.match(dtype) else _ELEMENT_BYTES.get(dtype)
    # The size of a gather or scatter is that of all ranks' shares together: the larger side.
    elements = max(
        fields.whole(args.get(f"{side} msg nelems"), _MOST_ELEMENTS, UNKNOWN)
        for side in ("In", "Out")
    )
    ranks = fields.whole(args.get("Group size"), _MOST_RANKS, 0)
    if not (element_bytes and ranks and elements != UNKNOWN):
        return Collective(name, None), UNKNOWN
    return Collective(name, ranks), elements * element_bytes
