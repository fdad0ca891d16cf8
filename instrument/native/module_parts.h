// A part of the native core brings its own Python functions, as _native.NAME.function, so that
// adding an adapter touches no other file.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

namespace opprof {

// One static object for each part. Its constructor runs when the library loads.
class NativePart {
 public:
  NativePart(const char* name, PyMethodDef* functions)
      : name_(name), functions_(functions), next_(first_) {
    first_ = this;
  }

  // Adds each part to the module, as an attribute. Returns -1 with a Python exception set.
  static int add_all(PyObject* module) {
    for (const NativePart* part = first_; part != nullptr; part = part->next_) {
      PyObject* inner = PyModule_New(part->name_);
      const bool added = inner != nullptr && PyModule_AddFunctions(inner, part->functions_) == 0 &&
                         PyModule_AddObjectRef(module, part->name_, inner) == 0;
      Py_XDECREF(inner);
      if (!added) return -1;
    }
    return 0;
  }

 private:
  static inline const NativePart* first_ = nullptr;
  const char* name_;
  PyMethodDef* functions_;
  const NativePart* next_;
};

}  // namespace opprof
