// The Python bindings of the CuPy adapter.

#include "adapters/cupy/calls.h"
#include "adapters/cupy/pools.h"
#include "module_parts.h"

namespace opprof {
namespace {

PyObject* py_hook(PyObject*, PyObject* arguments) {
  uintptr_t target;
  uint8_t role;
  PyObject *name, *name_getter;
  if (!PyArg_ParseTuple(arguments, "kbUO", &target, &role, &name, &name_getter)) return nullptr;
  if (role >= cupy::kRoleCount) return PyErr_Format(PyExc_ValueError, "no such role");
  if (name_getter == Py_None) name_getter = nullptr;
  return address_as_int(cupy::make_hook(target, cupy::Role{role}, name, name_getter));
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
    {"hook", py_hook, METH_VARARGS, nullptr},
    {"watch_pools", py_watch_pools, METH_VARARGS, nullptr},
    {"pools_self_test", py_pools_self_test, METH_VARARGS, nullptr},
    {"forget_pools", py_forget_pools, METH_NOARGS, nullptr},
    {},
};

const NativePart part("cupy", functions);

}  // namespace
}  // namespace opprof
