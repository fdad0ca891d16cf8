"""Ways to spoil bytes, messages and JSON documents."""

from collections.abc import Iterator
from random import Random
from typing import Any

from google.protobuf.message import Message

_EDGES = (0, 1, 2, 255, 2**16 - 1, 2**31 - 1, 2**32 - 1, 2**62, 2**63 - 1, 2**63, 2**64 - 1)
_TEXTS = ("", "x" * 5000, "\x1b[2J\n", "=1", "[/b]", ":", "a:b:c", "中")


def wild_number(random: Random, near: int = 0) -> int:
    """Unsigned, in 64 bits."""
    choices = (
        random.choice(_EDGES),
        near + random.randint(-3, 3),
        near ^ 1 << random.randrange(64),
    )
    return random.choice(choices) % 2**64


def spoil_bytes(random: Random, content: bytes) -> bytes:
    at = random.randrange(len(content))
    replacement = random.randbytes(random.choice((0, 1, 1, 1, 4)))
    rest = content[at + random.choice((0, 1, 1, 1, 4, 50)) :]
    if random.random() < 0.1:
        rest = b""
    return content[:at] + replacement + rest


def spoil_message(random: Random, message: Message) -> None:
    """Each kind of field is as likely as any other, however often it occurs."""
    places: dict[str, list[tuple[Any, Any]]] = {}
    for owner, field in _fields(message):
        places.setdefault(field.full_name, []).append((owner, field))
    owner, field = random.choice(places[random.choice(sorted(places))])
    value = getattr(owner, field.name)
    is_repeated = hasattr(value, "extend")
    if random.random() < 0.2 or (field.message_type and not is_repeated):
        owner.ClearField(field.name)
    elif is_repeated and (field.message_type or random.random() < 0.2):
        if random.random() < 0.5:
            del value[random.randrange(len(value))]
        else:
            value.extend([random.choice(value)])
    else:
        index = random.randrange(len(value)) if is_repeated else 0
        for wild in _wild_values(random, value[index] if is_repeated else value):
            try:
                if is_repeated:
                    value[index] = wild
                else:
                    setattr(owner, field.name, wild)
                return
            except (OverflowError, TypeError, ValueError):
                continue  # the field cannot hold it


def _fields(message: Any) -> Iterator[tuple[Any, Any]]:
    for field, value in message.ListFields():
        yield message, field
        if field.message_type:
            for inner in value if hasattr(value, "extend") else [value]:
                yield from _fields(inner)


def _wild_values(random: Random, value: object) -> Iterator[object]:
    if isinstance(value, str):
        yield random.choice(_TEXTS)
    elif isinstance(value, float):
        yield random.choice((float("nan"), float("inf"), -1e308))
    elif isinstance(value, int):
        for _ in range(20):
            yield wild_number(random, value) * random.choice((1, 1, -1))


def spoil_document(random: Random, document: object) -> None:
    owner, key = random.choice(list(_members(document)))
    if random.random() < 0.15:
        del owner[key]
    else:
        number = wild_number(random) * random.choice((1, -1, 0.001, 1e280))
        owner[key] = random.choice(
            (number, number, random.choice(_TEXTS), None, True, [], {}, [[1]])
        )


def _members(value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _members(value[key])
