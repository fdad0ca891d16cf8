#include "adapters/cupy/bindings.h"

#include <Python.h>

#include "adapters/cupy/calls.h"
#include "adapters/cupy/pools.h"

namespace opprof {
namespace {

PyObject* py_stand_in(PyObject*, PyObject* arguments) {
  uintptr_t target;
  uint8_t role;
  PyObject *name, *name_getter;
  if (!PyArg_ParseTuple(arguments, "kbUO", &target, &role, &name, &name_getter)) return nullptr;
  if (role >= cupy::kRoleCount) return PyErr_Format(PyExc_ValueError, "no such role");
  if (name_getter == Py_None) name_getter = nullptr;
  const void* function = cupy::stand_in(target, cupy::Role{role}, name, name_getter);
  return PyLong_FromVoidPtr(const_cast<void*>(function));
}

PyObject* py_watch_pools(PyObject*, PyObject* arguments) {
  cupy::PoolAccess access;
  int used_bytes_is_cheap;
  if (!PyArg_ParseTuple(arguments, "(OOOOO)p", &access.address, &access.size, &access.device,
                        &access.pool, &access.used_bytes, &used_bytes_is_cheap)) {
    return nullptr;
  }
  cupy::watch_pools(access, used_bytes_is_cheap != 0);
  Py_RETURN_NONE;
}

PyObject* py_pools_self_test(PyObject*, PyObject* arguments) {
  PyObject *block_class, *pointer_class;
  if (!PyArg_ParseTuple(arguments, "OO", &block_class, &pointer_class)) return nullptr;
  return PyBool_FromLong(cupy::pools_self_test(block_class, pointer_class));
}

PyObject* py_forget_pools(PyObject*, PyObject*) {
  cupy::forget_pools();
  Py_RETURN_NONE;
}

PyMethodDef functions[] = {
    {"cupy_stand_in", py_stand_in, METH_VARARGS, nullptr},
    {"cupy_watch_pools", py_watch_pools, METH_VARARGS, nullptr},
    {"cupy_pools_self_test", py_pools_self_test, METH_VARARGS, nullptr},
    {"cupy_forget_pools", py_forget_pools, METH_NOARGS, nullptr},
    {},
};

}  // namespace

int add_cupy_functions(PyObject* module) { return PyModule_AddFunctions(module, functions); }

}  // namespace opprof
