// Registers Python bindings. Each source file that has some defines one static NativePart, so
// adding a part touches no other C++ file. _native.pyi has the type and the description of each
// function.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

namespace opprof {

class NativePart {
 public:
  // Adds types or constants to the module. Returns -1 with a Python exception set.
  using SetUp = int (*)(PyObject* module);

  // The functions become _native.NAME.function.
  NativePart(const char* name, PyMethodDef* functions) : name_(name), functions_(functions) {
    first_ = this;
  }

  // For the core, whose names are attributes of _native itself.
  explicit NativePart(SetUp set_up) : set_up_(set_up) { first_ = this; }

  static int add_all(PyObject* module);

 private:
  static inline const NativePart* first_ = nullptr;
  const char* name_ = nullptr;
  PyMethodDef* functions_ = nullptr;
  SetUp set_up_ = nullptr;
  const NativePart* next_ = first_;
};

template <typename Pointer>
PyObject* address_as_int(Pointer pointer) {
  return PyLong_FromUnsignedLong(reinterpret_cast<uintptr_t>(pointer));
}

}  // namespace opprof
