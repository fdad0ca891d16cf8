"""Collections that print only their first items, so that typing one's name does not fill a page."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from itertools import islice
from typing import TypeVar

_MAX_ITEMS = 10

_Key = TypeVar("_Key")
_Item = TypeVar("_Item")


def short_repr(items: Collection[object], brackets: str) -> str:
    shown = [
        f"{each!r}: {items[each]!r}" if isinstance(items, Mapping) else repr(each)
        for each in islice(items, _MAX_ITEMS)
    ]
    if len(items) > len(shown):
        shown.append(f"... and {len(items) - len(shown):,} more")
    return brackets[0] + ",\n ".join(shown) + brackets[1]


class ShortList(list[_Item]):
    def __repr__(self) -> str:
        return short_repr(self, "[]")


class ShortTuple(tuple[_Item, ...]):
    __slots__ = ()

    def __repr__(self) -> str:
        return short_repr(self, "()")


class ShortDict(dict[_Key, _Item]):
    def __repr__(self) -> str:
        return short_repr(self, "{}")
