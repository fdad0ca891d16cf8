// Scope guards for Python objects and exceptions.
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

namespace opprof {

// Releases a reference, which may be null.
class OwnedObject {
 public:
  explicit OwnedObject(PyObject* object) : object_(object) {}
  ~OwnedObject() { Py_XDECREF(object_); }
  OwnedObject(const OwnedObject&) = delete;
  OwnedObject& operator=(const OwnedObject&) = delete;

  PyObject* get() const { return object_; }
  operator PyObject*() const { return object_; }

 private:
  PyObject* object_;
};

// Sets aside an exception that is being raised. Any raised within the scope is dropped.
class SavedException {
 public:
  SavedException() { PyErr_Fetch(&type_, &value_, &traceback_); }
  ~SavedException() { PyErr_Restore(type_, value_, traceback_); }
  SavedException(const SavedException&) = delete;
  SavedException& operator=(const SavedException&) = delete;

 private:
  PyObject *type_, *value_, *traceback_;
};

}  // namespace opprof
