// Times the inner loops of ufuncs as compute. For each call, NumPy asks an ArrayMethod (one for
// each combination of dtypes) to choose a loop. The hook for that function wraps the chosen loop.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <cstddef>

namespace opprof::numpy {

// Returns a borrowed reference to a ufunc's list or dict of (dtypes, method) pairs, or null if the
// layout is unknown.
PyObject* loops_of(PyObject* ufunc);

// Whether `ufunc(operand)` calls this word of `method` as the function that chooses a loop. Only
// NumPy calls the word, so a wrong guess is harmless.
bool chooses_loop(PyObject* method, size_t word, PyObject* ufunc, PyObject* operand);

// Hooks a method, which is kept alive from here on. Returns false if there is no room.
bool add_method(PyObject* method, size_t word);

}  // namespace opprof::numpy
