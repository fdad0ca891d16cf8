"""Points a library's slots at trampolines, by rules on the functions' names."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from .. import _native
from ..layout import Phase
from .abi_x86_64 import stack_words
from .library import Library
from .patches import Patches


class PhaseRules(NamedTuple):
    # Demangling is slow, so mangled names are filtered by prefix and by `candidates` first.
    prefixes: tuple[str, ...]
    candidates: re.Pattern[str]
    functions: Mapping[Phase, re.Pattern[str]]  # demangled names, up to their parameters
    c_kernels: Mapping[str, int] = {}  # with the number of words that their arguments take


def hook_phases(library: Library, rules: PhaseRules, patches: Patches) -> Counter[Phase]:
    """Adds a patch for each function that a rule names. Returns their number for each phase."""
    hooked: Counter[Phase] = Counter()
    for slot in library.call_slots((*rules.prefixes, *rules.c_kernels)):
        phase, words = _classify(library, slot.symbol, rules)
        if phase is None or words is None or not (callee := library.callee(slot)):
            continue
        if trampoline := _native.trampolines.for_phase(callee, phase, words):
            patches.add(slot, trampoline)
            hooked[phase] += 1
    return hooked


def _classify(library: Library, symbol: str, rules: PhaseRules) -> tuple[Phase | None, int | None]:
    if symbol in rules.c_kernels:
        return Phase.COMPUTE, stack_words(", ".join(["long"] * rules.c_kernels[symbol]))
    if rules.candidates.search(symbol):
        name, _, rest = library.demangle(symbol).partition("(")
        parameters, _, qualifiers = rest.rpartition(")")
        for phase, pattern in rules.functions.items():
            if pattern.fullmatch(name) and qualifiers in ("", " const"):
                return phase, stack_words(parameters)
    return None, None
