"""Reads the values on the command line."""

from __future__ import annotations

import argparse
import os

from opprof.choices import HIGHEST_RATE_HZ, chosen_frameworks
from opprof.errors import OpprofError

_LARGEST_AMOUNT = 1e9
_LARGEST_PID = 2**31 - 1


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


def rate(text: str) -> int:
    if not text.isdecimal() or len(text) > 10 or not 1 <= int(text) <= HIGHEST_RATE_HZ:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a whole number of samples a second from 1 to {HIGHEST_RATE_HZ}"
        )
    return int(text)


def frameworks(text: str) -> tuple[str, ...]:
    try:
        return chosen_frameworks(text)
    except OpprofError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def pid(text: str) -> int:
    if not text.isdecimal() or len(text) > 10 or not 1 <= int(text) <= _LARGEST_PID:
        raise argparse.ArgumentTypeError(f"{text!r} is not a process id, such as 4121")
    return int(text)


def path_on_this_host(text: str) -> str:
    """One command line then serves every node of a job, even on a shared file system."""
    return text.replace("{host}", os.uname().nodename.replace(os.sep, "_"))
