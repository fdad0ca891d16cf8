"""NumPy's methods and functions that are written in C."""

from ... import _native

_UFUNC_METHODS = "reduce accumulate reduceat outer at"

# Methods that leave their work to ufuncs, whose loops are the compute.
_METHODS_OVER_UFUNCS = "all any clip cumprod cumsum max mean min prod round std sum trace var"

# Methods with loops of their own, which no hook reaches, so the whole routine is compute.
_COMPUTING_METHODS = """
    argmax argmin argpartition argsort astype choose compress copy dot fill flatten nonzero
    partition put repeat searchsorted sort take
"""

# Likewise for the C functions behind dispatched functions. The row is the dispatched function's.
_COMPUTING_FUNCTIONS = """
    _place _unique_hash bincount c_einsum concatenate copyto correlate correlate2 count_nonzero dot
    inner interp interp_complex lexsort packbits putmask unpackbits vdot where
"""

_CONSTRUCTORS = "arange array asarray ascontiguousarray fromiter zeros"


def add_routines(core: object, array_type: type, ufunc_type: type) -> None:
    for name in _UFUNC_METHODS.split():
        _native.numpy.add_ufunc_method(ufunc_type, name)
    for names, computes in ((_METHODS_OVER_UFUNCS, False), (_COMPUTING_METHODS, True)):
        for name in names.split():
            _native.numpy.add_routine(array_type, name, f"numpy.ndarray.{name}", computes)
    for name in _COMPUTING_FUNCTIONS.split():
        _native.numpy.add_routine(core, name, None, True)
    for name in _CONSTRUCTORS.split():
        _native.numpy.add_routine(core, name, f"numpy.{name}", False)
