// Stand-ins for the entries to NumPy. No Python object is replaced, and no frame is added.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "adapters/numpy/slots.h"

namespace opprof::numpy {

// Nonzero while NumPy works for opprof itself on this thread.
[[gnu::tls_model("initial-exec")]] extern __thread uint32_t unrecorded_calls;

// How many entries such work has passed: the evidence of a self-test.
inline uint64_t unrecorded_entries = 0;

enum class Added { kNew, kKnown, kFailed };

// The index of the word through which an object is called, or 0 if it is not of that kind.
size_t vectorcall_word(PyObject* callable);

// For a ufunc or a dispatched function, which is kept alive from here on, as is its name.
Added add_callable(PyObject* callable, PyObject* name, bool is_ufunc);

// For a method or function that is written in C. Without a name it is no op.
Added add_routine(PyMethodDef& routine, PyObject* name, bool computes);

// For reduce and the like, which are named after the ufunc that they are called on.
Added add_ufunc_method(PyMethodDef& method);

}  // namespace opprof::numpy
