"""Reads the values on the command line."""

from __future__ import annotations

import argparse
import os
import re

from opprof.instrument.frameworks import chosen_frameworks
from opprof.instrument.options import MAX_RATE_HZ

_MAX_AMOUNT = 1e9
_MAX_COUNT = 10**18 - 1
_MAX_PORT = 65535
_MAX_PID = 2**31 - 1


def seconds(text: str) -> float:
    return _amount(text, "a number of seconds, such as 2.5")


def percent(text: str) -> float:
    return _amount(text.removesuffix("%"), "a percentage, such as 10")


def _amount(text: str, expected: str) -> float:
    try:
        if 0 <= (amount := float(text)) <= _MAX_AMOUNT:
            return amount
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not {expected}")


def count(text: str) -> int:
    return _whole_number(text, _MAX_COUNT, "a whole number from 1 up")


def rate(text: str) -> int:
    expected = f"a whole number of samples a second from 1 to {MAX_RATE_HZ}"
    return _whole_number(text, MAX_RATE_HZ, expected)


def pid(text: str) -> int:
    return _whole_number(text, _MAX_PID, "a process id, such as 4121")


def address(text: str) -> tuple[str, int]:
    """Reads [HOST:]PORT. Port 0 asks for any free one."""
    host, _, port = text.rpartition(":")
    if not (port.isascii() and port.isdecimal() and len(port) <= 5 and int(port) <= _MAX_PORT):
        raise argparse.ArgumentTypeError(f"{text!r} is not a port such as 9400, or HOST:PORT")
    return host.removeprefix("[").removesuffix("]") or "127.0.0.1", int(port)


def _whole_number(text: str, largest: int, expected: str) -> int:
    # int() refuses a very long text with an error of its own.
    if text.isdecimal() and len(text) <= len(str(_MAX_COUNT)) and 1 <= int(text) <= largest:
        return int(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not {expected}")


def frameworks(text: str) -> tuple[str, ...]:
    try:
        return chosen_frameworks(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def variable(text: str) -> tuple[str, list[str]]:
    """Reads NAME=A,B. A comma within a value has a backslash before it."""
    name, equals, given = text.partition("=")
    if not (equals and name.isascii() and name.isidentifier()):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a variable with its values, such as OMP_NUM_THREADS=1,2,4"
        )
    return name, [value.replace("\\,", ",") for value in re.split(r"(?<!\\),", given)]


def output_path(text: str) -> str:
    return "/dev/stdout" if text == "-" else text


def path_on_this_host(text: str) -> str:
    """Fills in {host}, so that one command line serves every node of a job."""
    return output_path(text).replace("{host}", os.uname().nodename.replace(os.sep, "_"))


BY_METAVAR = {"SECONDS": seconds, "HZ": rate, "LIST": frameworks}
