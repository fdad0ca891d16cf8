"""Reads the numbers on the command line."""

from __future__ import annotations

import argparse

_LARGEST_AMOUNT = 1e9


def seconds(text: str) -> float:
    return _amount(text, "a number of seconds, such as 2.5")


def percent(text: str) -> float:
    return _amount(text.removesuffix("%"), "a percentage, such as 10")


def _amount(text: str, expected: str) -> float:
    try:
        if 0 <= (amount := float(text)) <= _LARGEST_AMOUNT:
            return amount
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not {expected}")


def count(text: str) -> int:
    if not text.isdecimal() or len(text) > 18 or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)
