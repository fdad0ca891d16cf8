// Finds the contextvars.Context that a thread is running in. An event loop enters a task's context
// for each of its steps, so the context identifies the task. All of this needs the GIL.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "base/memory_access.h"

// Public, but not in the stable ABI.
extern "C" {
PyAPI_DATA(PyTypeObject) PyContext_Type;
PyAPI_DATA(PyTypeObject) PyCoro_Type;
PyAPI_FUNC(PyObject*) PyContext_New();
PyAPI_FUNC(int) PyContext_Enter(PyObject*);
PyAPI_FUNC(int) PyContext_Exit(PyObject*);
}

namespace opprof {

// The byte offset of the context in a thread state, or 0 until it has been found.
inline uintptr_t context_offset = 0;

// Finds that offset, and checks those below. Returns false, with no exception set, if it cannot.
bool find_context_layout();

// Returns null for the default context of a thread or a greenlet, which is never entered.
inline PyObject* if_entered(PyObject* context) {
  constexpr uintptr_t kEnteredOffset = 40;
  const auto address = reinterpret_cast<uintptr_t>(context);
  return context != nullptr && read_at<int>(address + kEnteredOffset) != 0 ? context : nullptr;
}

inline PyObject* innermost_context() {
  const auto state = reinterpret_cast<uintptr_t>(PyThreadState_Get());
  return if_entered(read_at<PyObject*>(state + context_offset));
}

// Returns the context from which this one was entered.
inline PyObject* outer_context(PyObject* context) {
  constexpr uintptr_t kPreviousOffset = 16;
  return if_entered(read_at<PyObject*>(reinterpret_cast<uintptr_t>(context) + kPreviousOffset));
}

}  // namespace opprof
