// The pointer through which CPython calls an object. The stable ABI has no way to it, but the
// object's type says where it is.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <cstdint>

namespace opprof {

using Vectorcall = PyObject* (*)(PyObject*, PyObject* const*, size_t, PyObject*);

constexpr size_t kVectorcallOffsetWord = 7;

// For objects that always have one, such as functions and types.
inline Vectorcall& vectorcall_of(PyObject* object) {
  const uintptr_t offset = reinterpret_cast<uintptr_t*>(Py_TYPE(object))[kVectorcallOffsetWord];
  return *reinterpret_cast<Vectorcall*>(reinterpret_cast<uintptr_t>(object) + offset);
}

// The top bit of the count is a flag.
constexpr size_t positional_count(size_t count_and_flag) { return count_and_flag << 1 >> 1; }

}  // namespace opprof
