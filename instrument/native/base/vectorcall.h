// Finds the function pointer through which CPython calls an object. The stable ABI has no accessor,
// but the object's type holds the pointer's offset.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <cstdint>

namespace opprof {

using Vectorcall = PyObject* (*)(PyObject*, PyObject* const*, size_t, PyObject*);

constexpr size_t kVectorcallOffsetWord = 7;

// The object must be of a type that always has the pointer, such as a function or a type.
inline Vectorcall& vectorcall_of(PyObject* object) {
  const uintptr_t offset = reinterpret_cast<uintptr_t*>(Py_TYPE(object))[kVectorcallOffsetWord];
  return *reinterpret_cast<Vectorcall*>(reinterpret_cast<uintptr_t>(object) + offset);
}

// The top bit of the count is a flag.
constexpr size_t positional_count(size_t count_and_flag) { return count_and_flag << 1 >> 1; }

}  // namespace opprof
