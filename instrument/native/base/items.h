// The items of a list or a tuple, read without running Python code. Any other object has none.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

namespace opprof {

class Items {
 public:
  explicit Items(PyObject* object)
      : object_(object), is_list_(PyList_Check(object)), is_tuple_(PyTuple_Check(object)) {}

  bool is_sequence() const { return is_list_ || is_tuple_; }

  size_t size() const {
    return static_cast<size_t>(is_list_    ? PyList_Size(object_)
                               : is_tuple_ ? PyTuple_Size(object_)
                                           : 0);
  }

  // Returns a borrowed reference.
  PyObject* operator[](size_t index) const {
    const auto at = static_cast<Py_ssize_t>(index);
    return is_list_ ? PyList_GetItem(object_, at) : PyTuple_GetItem(object_, at);
  }

 private:
  PyObject* const object_;
  const bool is_list_;
  const bool is_tuple_;
};

}  // namespace opprof
