// Hooks for NumPy's entry points. No Python object is replaced, and no frame is added.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "adapters/numpy/slots.h"

namespace opprof::numpy {

// Nonzero while NumPy works for opprof itself on this thread.
[[gnu::tls_model("initial-exec")]] extern __thread uint32_t unrecorded_calls;

// How many hooks such work has passed through, which is what a self-test checks.
inline uint64_t unrecorded_entries = 0;

enum class Added { kNew, kKnown, kFailed };

// Returns the index of the word that holds an object's vectorcall pointer, or 0 if it has none.
size_t vectorcall_word(PyObject* callable);

// Hooks a ufunc or a dispatched function. The object and its name are kept alive from here on.
Added add_callable(PyObject* callable, PyObject* name, bool is_ufunc);

// Hooks a method or function that is written in C. Without a name, it is not an op.
Added add_routine(PyMethodDef& routine, PyObject* name, bool computes);

// Hooks reduce or a similar method, which is named after the ufunc that it is called on.
Added add_ufunc_method(PyMethodDef& method);

}  // namespace opprof::numpy
