"""The demo, with the op that is named on the command line doing 40% more work.

Two of its five calls infer and compute twice. Every op gets the same wrapper, so that the extra
work is the only difference between runs.
"""

import itertools
import sys
from collections.abc import Callable

from opprof.demo import operators
from opprof.demo.__main__ import main
from opprof.demo.framework import Operator

OPERATORS = {
    each.name: each
    for each in vars(operators).values()
    if isinstance(each, type) and issubclass(each, Operator) and hasattr(each, "name")
}


def repeated(method: Callable[..., object], pattern: tuple[int, ...]) -> Callable[..., object]:
    repeats = itertools.cycle(pattern)

    def wrapper(*arguments: object) -> object:
        for _ in range(next(repeats)):
            result = method(*arguments)
        return result

    return wrapper


if __name__ == "__main__":
    heavier = sys.argv.pop(1)
    for name, operator in OPERATORS.items():
        for method in ("infer_shape", "compute"):
            pattern = (2, 1, 2, 1, 1) if name == heavier else (1,)
            setattr(operator, method, repeated(getattr(operator, method), pattern))
    main()
