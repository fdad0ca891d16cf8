// The Python bindings of the NumPy adapter.
#include <cstring>

#include "adapters/numpy/callers.h"
#include "adapters/numpy/calls.h"
#include "adapters/numpy/loops.h"
#include "module_parts.h"

namespace opprof::numpy {
namespace {

PyObject* as_answer(Added added) {
  if (added == Added::kFailed)
    return PyErr_Format(PyExc_RuntimeError, "a function cannot be hooked");
  return PyBool_FromLong(added == Added::kNew);
}

// Returns null if the type or module has no such function in C.
PyMethodDef* definition_in(PyObject* owner, const char* name) {
  PyMethodDef* each = nullptr;
  if (PyType_Check(owner)) {
    void* methods = PyType_GetSlot(reinterpret_cast<PyTypeObject*>(owner), Py_tp_methods);
    each = static_cast<PyMethodDef*>(methods);
  } else if (PyModuleDef* module = PyModule_Check(owner) ? PyModule_GetDef(owner) : nullptr) {
    each = module->m_methods;
  }
  for (; each != nullptr && each->ml_name != nullptr; ++each) {
    if (strcmp(each->ml_name, name) == 0) return each;
  }
  return nullptr;
}

PyObject* py_set_environment(PyObject*, PyObject* arguments) {
  Environment given;
  if (!PyArg_ParseTuple(arguments, "O!O!O!O!O!", &PyDict_Type, &given.module_locks, &PyDict_Type,
                        &given.modules, &PyType_Type, &given.array_type, &PyType_Type,
                        &given.scalar_type, &PyType_Type, &given.dtype_type) ||
      !set_environment(given)) {
    return nullptr;
  }
  Py_RETURN_NONE;
}

PyObject* py_add_callable(PyObject*, PyObject* arguments) {
  PyObject *callable, *name;
  int is_ufunc;
  if (!PyArg_ParseTuple(arguments, "OUp", &callable, &name, &is_ufunc)) return nullptr;
  return as_answer(add_callable(callable, name, is_ufunc != 0));
}

PyObject* py_add_routine(PyObject*, PyObject* arguments) {
  PyObject *owner, *op;
  const char* name;
  int computes;
  if (!PyArg_ParseTuple(arguments, "OsOp", &owner, &name, &op, &computes)) return nullptr;
  PyMethodDef* routine = definition_in(owner, name);
  if (routine == nullptr) Py_RETURN_FALSE;
  return as_answer(add_routine(*routine, op == Py_None ? nullptr : op, computes != 0));
}

PyObject* py_add_ufunc_method(PyObject*, PyObject* arguments) {
  PyObject* type;
  const char* name;
  if (!PyArg_ParseTuple(arguments, "Os", &type, &name)) return nullptr;
  PyMethodDef* method = definition_in(type, name);
  return as_answer(method != nullptr ? add_ufunc_method(*method) : Added::kFailed);
}

PyObject* py_loops_of(PyObject*, PyObject* ufunc) {
  PyObject* loops = loops_of(ufunc);
  return Py_NewRef(loops != nullptr ? loops : Py_None);
}

PyObject* py_chooses_loop(PyObject*, PyObject* arguments) {
  PyObject *method, *ufunc, *operand;
  uint8_t word;
  if (!PyArg_ParseTuple(arguments, "ObOO", &method, &word, &ufunc, &operand)) return nullptr;
  return PyBool_FromLong(chooses_loop(method, word, ufunc, operand));
}

PyObject* py_add_method(PyObject*, PyObject* arguments) {
  PyObject* method;
  uint8_t word;
  if (!PyArg_ParseTuple(arguments, "Ob", &method, &word)) return nullptr;
  return as_answer(add_method(method, word) ? Added::kNew : Added::kFailed);
}

PyObject* py_switch(PyObject*, PyObject* on) {
  switch_slots(on == Py_True);
  Py_RETURN_NONE;
}

PyObject* py_call_unrecorded(PyObject*, PyObject* function) {
  const uint64_t before = unrecorded_entries;
  ++unrecorded_calls;
  PyObject* result = PyObject_CallNoArgs(function);
  --unrecorded_calls;
  return result != nullptr ? Py_BuildValue("Nk", result, unrecorded_entries - before) : nullptr;
}

PyMethodDef functions[] = {
    {"set_environment", py_set_environment, METH_VARARGS, nullptr},
    {"add_callable", py_add_callable, METH_VARARGS, nullptr},
    {"add_routine", py_add_routine, METH_VARARGS, nullptr},
    {"add_ufunc_method", py_add_ufunc_method, METH_VARARGS, nullptr},
    {"loops_of", py_loops_of, METH_O, nullptr},
    {"chooses_loop", py_chooses_loop, METH_VARARGS, nullptr},
    {"add_method", py_add_method, METH_VARARGS, nullptr},
    {"switch", py_switch, METH_O, nullptr},
    {"call_unrecorded", py_call_unrecorded, METH_O, nullptr},
    {},
};

const NativePart part{"numpy", functions};

}  // namespace
}  // namespace opprof::numpy
