// Reads an attribute of a Cython class through its descriptor, so that no override in a subclass
// runs, nor any other code of the program's.
#pragma once

#include "base/owned_object.h"

namespace opprof {

class CythonAttribute {
 public:
  // The descriptor is never released, because a call in progress may still need it.
  void bind(PyObject* descriptor) {
    descriptor_ = Py_NewRef(descriptor);
    get_ = reinterpret_cast<descrgetfunc>(PyType_GetSlot(Py_TYPE(descriptor), Py_tp_descr_get));
  }

  // Returns a new reference, or null, as for an object of another class. No exception may be set.
  PyObject* of(PyObject* object) const {
    if (get_ == nullptr || object == nullptr) return nullptr;
    PyObject* value = get_(descriptor_, object, nullptr);
    if (value == nullptr) PyErr_Clear();
    return value;
  }

 private:
  PyObject* descriptor_;
  descrgetfunc get_;
};

}  // namespace opprof
