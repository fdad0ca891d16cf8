"""Build step: turn layout.py and its parts into the C++ header named on the command line."""

import ctypes
import enum
import importlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def constant_name(upper_case: str) -> str:
    return "k" + upper_case.title().replace("_", "")


def declaration(name: str, ctype: type[Any]) -> str:
    if issubclass(ctype, ctypes.Array):
        return declaration(f"{name}[{len(ctype())}]", ctype._type_)  # type: ignore[arg-type]
    if issubclass(ctype, ctypes.Structure):
        return f"{ctype.__name__} {name}"
    return f"uint{8 * ctypes.sizeof(ctype)}_t {name}"


def struct_lines(name: str, struct: type[ctypes.Structure]) -> Iterator[str]:
    yield f"struct {name} {{"
    for field, ctype, *_ in struct._fields_:
        yield f"  {declaration(field, ctype)};"
    yield "};"
    yield f"static_assert(sizeof({name}) == {ctypes.sizeof(struct)});"
    for field, *_ in struct._fields_:
        yield f"static_assert(offsetof({name}, {field}) == {getattr(struct, field).offset});"


def definitions(module: dict[str, Any]) -> Iterator[str]:
    for name, value in module.items():
        if name.isupper():
            yield f"constexpr uint64_t {constant_name(name)} = {value}u;"
        elif not isinstance(value, type) or value.__module__ != module["__name__"]:
            continue
        elif issubclass(value, enum.Enum):
            members = ", ".join(f"{constant_name(item.name)} = {item.value}" for item in value)
            yield f"enum class {name} : uint8_t {{ {members} }};"
        elif issubclass(value, ctypes.Structure):
            yield from struct_lines(name, value)


def header_lines() -> Iterator[str]:
    yield "// Generated from instrument/layout.py."
    yield "#pragma once\n#include <cstddef>\n#include <cstdint>\nnamespace opprof {"
    names = importlib.import_module("instrument.frameworks").NAME_BY_NUMBER
    members = ", ".join(f"{constant_name(name)} = {number}" for number, name in names.items())
    yield f"enum class Framework : uint8_t {{ {members} }};"
    for module in ("gpu_layout", "collective_layout", "memory_layout", "layout"):
        yield from definitions(vars(importlib.import_module(f"instrument.{module}")))
    yield "}  // namespace opprof\n"


if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).parents[2]))
    Path(sys.argv[1]).write_text("\n".join(header_lines()))
