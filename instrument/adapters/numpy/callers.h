// Decides which calls of NumPy are the program's own work. Nothing here runs our Python code, or
// keeps state that an attach, a fork or an exception could make stale. All of it needs the GIL.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

namespace opprof::numpy {

struct Environment {
  PyObject* module_locks;  // importlib's: weak references to the locks of the imports under way
  PyObject* modules;
  PyObject* array_type;
  PyObject* scalar_type;
  PyObject* dtype_type;
};

// Returns false with a Python exception set.
bool set_environment(const Environment& given);

// Whether this thread is importing a module.
bool is_importing();

// Whether opprof made the call. It reads its figures with NumPy, and may do so in the profiled
// process.
bool is_called_by_opprof();

bool is_array(PyObject* object);

enum class Override { kUfunc, kFunction };

// Whether NumPy will only hand the call to an array of another library, such as CuPy's.
bool is_dispatched_elsewhere(Override protocol, PyObject* const* arguments, size_t count);

}  // namespace opprof::numpy
