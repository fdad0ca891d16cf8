// Times the inner loops of ufuncs as compute. For each call NumPy asks an ArrayMethod, one for each
// combination of dtypes, to choose a loop. The stand-in for that function wraps the choice.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <cstddef>

namespace opprof::numpy {

// Borrowed. A ufunc's list or dict of (dtypes, method) pairs, or null if it is laid out otherwise.
PyObject* loops_of(PyObject* ufunc);

// Whether `ufunc(operand)` calls this word of `method` as the function that chooses a loop.
// Calls it in no other way than NumPy does, so a wrong guess is harmless.
bool chooses_loop(PyObject* method, size_t word, PyObject* ufunc, PyObject* operand);

// The method is kept alive from here on. Returns false if there is no room.
bool add_method(PyObject* method, size_t word);

}  // namespace opprof::numpy
