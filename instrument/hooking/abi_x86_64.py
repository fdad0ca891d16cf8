"""How much stack a C++ function's arguments can take on x86-64, from its demangled signature."""

import re
from functools import cache

_INTEGER_REGISTERS = 6
_HIDDEN_ARGUMENTS = 2  # `this` and the address of the result, which a mangled name does not show
_LARGEST_IN_REGISTERS = 2

_SCALAR = r"(?:bool|char|short|int|long|long long|unsigned \w+|float|double)"
_SMALL = r"c10::(?:ScalarType|Layout|MemoryFormat|Device|DeviceType|Half|BFloat16)"
_ENUM = (
    r"at::native::(?:ReductionType|TransposeType|GeluType|ADAM_MODE)"
    r"|phi::(?:DataType|MetaConfig)|common::DataLayout"
)
# A type with a destructor is passed as a pointer to a copy.
_BY_ADDRESS = (
    r"(?:at::(?:Tensor|Generator|OptionalTensorRef)|c10::(?:Scalar|SymInt|Storage)"
    r"|c10::(?:OptionalRef|List|SmallVector)<.*>)"
)
_VIEW = r"(?:c10::(?:ArrayRef|function_ref)|(?:std|c10)::basic_string_view)<.*>"

# Words per parameter. A function with a parameter that is not listed is left unhooked.
_SIZES = [
    (re.compile(pattern), words)
    for pattern, words in (
        (rf".*[&*]|{_SCALAR}|{_SMALL}|{_ENUM}|{_BY_ADDRESS}|std::array<bool, [1-8]ul>", 1),
        (rf"std::optional<(?:bool|{_SMALL}|{_BY_ADDRESS}) ?>", 1),
        (rf"{_VIEW}|std::optional<{_SCALAR}>|at::Range", 2),
        (rf"c10::(?:OptionalArrayRef|IListRef)<.*>|std::optional<{_VIEW} ?>", 3),
    )
]


def stack_words(parameters: str) -> int | None:
    """Returns the most stack words for parameters such as "long, at::Tensor const&", or None."""
    in_memory, may_use_registers = 0, _HIDDEN_ARGUMENTS
    for parameter in split_parameters(parameters):
        words = _words(parameter)
        if words is None:
            return None
        if words > _LARGEST_IN_REGISTERS:
            in_memory += words
        else:
            may_use_registers += words
    if may_use_registers <= _INTEGER_REGISTERS:
        return in_memory
    # A two-word argument is never split, so one register may stay unused.
    return in_memory + may_use_registers - (_INTEGER_REGISTERS - 1)


def split_parameters(parameters: str) -> list[str]:
    found: list[str] = []
    open_brackets = 0
    for piece in parameters.split(", ") if parameters else ():
        if open_brackets:
            found[-1] += ", " + piece
        else:
            found.append(piece)
        open_brackets += piece.count("<") + piece.count("(") - piece.count(">") - piece.count(")")
    return found


@cache
def _words(parameter: str) -> int | None:
    return next((words for pattern, words in _SIZES if pattern.fullmatch(parameter)), None)
