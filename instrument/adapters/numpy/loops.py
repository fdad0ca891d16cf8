"""Finds the ArrayMethods of NumPy's ufuncs, through which their inner loops are timed."""

from ... import _native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Where an ArrayMethod keeps `get_strided_loop`, by NumPy's major version.
_CHOOSER_WORDS = {"1": 6, "2": 8}
_OWN_MODULES = ("numpy", "builtins")


class Loops:
    def __init__(self, numpy: "Any", core: "Any") -> None:  # noqa: ANN401
        """Checks that this NumPy chooses its loops in the known way, and raises if not."""
        major, minor = numpy.__version__.split(".")[:2]
        if major not in _CHOOSER_WORDS or (major == "1" and int(minor) < 22):
            raise RuntimeError(f"the layout of ufuncs in {numpy.__version__} is not known")
        self._word = _CHOOSER_WORDS[major]
        operand, _ = _native.numpy.call_unrecorded(lambda: core.array([1.0, 2.0]))
        dtypes = (type(operand.dtype),) * 2
        method = dict(_pairs(core.negative)).get(dtypes)
        if method is None or not _native.numpy.chooses_loop(
            method, self._word, core.negative, operand
        ):
            raise RuntimeError("a ufunc does not choose its loop in the known way")
        self._method_type = type(method)
        # Libraries register loops for their own dtypes and for void. Doing so twice is an error
        # unless NumPy finds its own function in the method.
        self._void = type(core.dtype("V"))

    def add(self, ufunc: object) -> None:
        for dtypes, method in _pairs(ufunc):
            if type(method) is self._method_type and all(map(self._is_numpys_own, dtypes)):
                _native.numpy.add_method(method, self._word)

    def _is_numpys_own(self, dtype: "Any") -> bool:  # noqa: ANN401
        scalar = getattr(dtype, "type", None)
        return dtype is not self._void and getattr(scalar, "__module__", "") in _OWN_MODULES


def _pairs(ufunc: object) -> "list[tuple[Any, Any]]":
    loops = _native.numpy.loops_of(ufunc)
    return list(loops.values() if isinstance(loops, dict) else loops or ())
