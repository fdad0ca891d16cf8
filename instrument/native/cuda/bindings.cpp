// The Python bindings of the GPU collector.

#include <dlfcn.h>

#include "core/recording.h"
#include "cuda/collector.h"
#include "cuda/cupti/hooks.h"
#include "cuda/nccl_hooks.h"
#include "module_parts.h"

namespace opprof {
namespace {

template <typename Function>
PyObject* without_gil(Function function) {
  PyThreadState* thread = PyEval_SaveThread();
  function();
  PyEval_RestoreThread(thread);
  Py_RETURN_NONE;
}

PyObject* py_start_collector(PyObject*, PyObject* arguments) {
  const char* folders;
  Py_ssize_t length;
  int driver_will_call, earlier;
  if (!PyArg_ParseTuple(arguments, "y#pi", &folders, &length, &driver_will_call, &earlier)) {
    return nullptr;
  }
  if (!owns_segment()) Py_RETURN_NONE;
  return without_gil([=] {
    start_collector({folders, static_cast<size_t>(length)}, driver_will_call,
                    static_cast<EarlierTools>(earlier));
  });
}

template <void (*kFunction)()>
PyObject* py_call(PyObject*, PyObject*) {
  return without_gil(kFunction);
}

PyObject* py_is_loaded(PyObject*, PyObject* arguments) {
  const char* name;
  if (!PyArg_ParseTuple(arguments, "s", &name)) return nullptr;
  return PyBool_FromLong(dlopen(name, RTLD_LAZY | RTLD_NOLOAD) != nullptr);
}

PyObject* py_has_driver(PyObject*, PyObject*) { return PyBool_FromLong(has_driver()); }

PyMethodDef functions[] = {
    {"start_collector", py_start_collector, METH_VARARGS, nullptr},
    {"flush_collector", py_call<flush_collector>, METH_NOARGS, nullptr},
    {"stop_collector", py_call<stop_collector>, METH_NOARGS, nullptr},
    {"has_driver", py_has_driver, METH_NOARGS, nullptr},
    {"hook_cupti", py_call<hook_cupti>, METH_NOARGS, nullptr},
    {"hook_nccl", py_call<hook_nccl>, METH_NOARGS, nullptr},
    {"is_loaded", py_is_loaded, METH_VARARGS, nullptr},
    {},
};

const NativePart part("cuda", functions);

}  // namespace
}  // namespace opprof
