"""Ops of the program's own that infer the same shapes on every call."""

import functools

from stopwatch import laps, main


def _output_shape(equation, *shapes):
    """Works out the shape of an einsum's result."""
    inputs, output = equation.replace(" ", "").split("->")
    sizes = {}
    for letters, shape in zip(inputs.split(","), shapes, strict=True):
        for letter, size in zip(letters, shape, strict=True):
            assert sizes.setdefault(letter, size) == size
    return tuple(sizes[letter] for letter in output)


def _project(infer):
    import numpy as np

    import opprof

    x, weights = np.ones((8, 32)), np.ones((32, 32))
    for _ in laps():
        with opprof.op("project"):  # blamed: slow_1
            opprof.shapes(x.shape, weights.shape)
            with opprof.phase("infershape"):
                shape = infer("bi, io -> bo", x.shape, weights.shape)
            with opprof.phase("compute"):
                np.matmul(x, weights, out=np.empty(shape))


def slow_1():
    _project(_output_shape)


def cure_1():
    _project(functools.cache(_output_shape))


def _blend(*, keeps_shape):
    import numpy as np

    import opprof

    @opprof.op("blend")
    def blend(images, shape):
        opprof.shapes(*(each.shape for each in images))
        if shape is None:
            with opprof.phase("infershape"):
                shape = np.broadcast_arrays(*images)[0].shape
        return sum(images, np.zeros(shape)).shape

    images, shape = [np.ones((16, 1, 3)), np.ones((1, 16, 3)), np.ones(3)], None
    for _ in laps():
        shape = blend(images, shape if keeps_shape else None)  # blamed: slow_2


def slow_2():
    _blend(keeps_shape=False)


def cure_2():
    _blend(keeps_shape=True)


main(globals())
