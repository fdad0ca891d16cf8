#include "gpu_functions.h"

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <utility>

#include "collector.h"
#include "recording.h"
#include "slots.h"

namespace opprof {
namespace {

// Stand-ins for the CUPTI functions with which another profiler begins. None takes more than six
// integers.
constexpr size_t kMostStandIns = 32;
uintptr_t originals[kMostStandIns];

template <size_t kIndex>
int make_way_and_call(long a, long b, long c, long d, long e, long f) {
  make_way_for_another_tool();
  return call<int>(originals[kIndex], a, b, c, d, e, f);
}

template <size_t... kIndexes>
void* stand_in(size_t index, std::index_sequence<kIndexes...>) {
  void* const all[] = {reinterpret_cast<void*>(make_way_and_call<kIndexes>)...};
  return all[index];
}

PyObject* py_making_way(PyObject*, PyObject* arguments) {
  uintptr_t function;
  if (!PyArg_ParseTuple(arguments, "k", &function)) return nullptr;
  for (size_t index = 0; index < kMostStandIns; ++index) {
    if (originals[index] != 0 && originals[index] != function) continue;
    originals[index] = function;
    return PyLong_FromVoidPtr(stand_in(index, std::make_index_sequence<kMostStandIns>{}));
  }
  return PyLong_FromLong(0);
}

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
  int driver_will_call;
  if (!PyArg_ParseTuple(arguments, "y#p", &folders, &length, &driver_will_call)) return nullptr;
  if (!owns_segment()) Py_RETURN_NONE;
  return without_gil(
      [=] { start_collector({folders, static_cast<size_t>(length)}, driver_will_call); });
}

PyObject* py_flush_collector(PyObject*, PyObject*) { return without_gil(flush_collector); }

PyObject* py_stop_collector(PyObject*, PyObject*) { return without_gil(stop_collector); }

PyObject* py_has_driver(PyObject*, PyObject*) { return PyBool_FromLong(has_driver()); }

PyMethodDef functions[] = {
    {"start_collector", py_start_collector, METH_VARARGS, nullptr},
    {"flush_collector", py_flush_collector, METH_NOARGS, nullptr},
    {"stop_collector", py_stop_collector, METH_NOARGS, nullptr},
    {"has_driver", py_has_driver, METH_NOARGS, nullptr},
    {"making_way", py_making_way, METH_VARARGS, nullptr},
    {},
};

}  // namespace

int add_gpu_functions(PyObject* module) { return PyModule_AddFunctions(module, functions); }

}  // namespace opprof
