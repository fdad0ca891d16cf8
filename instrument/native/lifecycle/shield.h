// Keeps the program's signal handlers and tracers out of the agent's Python code.
//
// CPython runs a signal's handler in whatever Python code the main thread is in. In a fork hook or
// an `except` clause of ours, the handler's exception would be lost, or would leave our lock held.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

namespace opprof {

// Signals that arrive during the call are handled at the first Python instruction after it.
PyObject* call_shielded(PyObject* function, PyObject* arguments, PyObject* keywords = nullptr);

}  // namespace opprof
